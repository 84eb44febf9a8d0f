using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

struct Xor : IOperator<int>
{
    public readonly int Apply(int a, int b) => a ^ b;
}

record struct Affine(long Scale, long Offset);

struct Compose : IOperator<Affine>
{
    public readonly Affine Apply(Affine a, Affine b) => new(a.Scale * b.Scale, a.Offset * b.Scale + b.Offset);
}

/// <summary>Times each collective between CUDA events, against CUB on the same arrays with a count that it is told.</summary>
sealed unsafe class CollectiveRows
{
    /// <summary>The bytes of the longest arrays, and a top-k's results.</summary>
    const int Bytes = 256 << 20, K = 1000;
    const long ScratchBytes = 2L * Bytes;

    readonly cudaStream_t stream;
    readonly cudaEvent_t start, stop;
    readonly IntPtr source, spare, scratch;
    readonly byte[] want = new byte[Bytes], got = new byte[Bytes];

    /// <summary>Gets the items, and an array for the results or the values.</summary>
    delegate void Collective<T, TOther>(ResidentArray<T> items, ResidentArray<TOther> other, ItemCount count)
        where T : unmanaged where TOther : unmanaged;

    CollectiveRows(cudaStream_t stream)
    {
        this.stream = stream;
        Ok(cuda.Malloc(out source, Bytes));
        Ok(cuda.Malloc(out spare, 2L * Bytes));
        Ok(cuda.Malloc(out scratch, ScratchBytes));
        Ok(cuda.EventCreate(out start));
        Ok(cuda.EventCreate(out stop));
        // Random bits, but no NaN, which CUB's maximum treats differently.
        var random = new Random(1);
        foreach (ref float item in MemoryMarshal.Cast<byte, float>(got.AsSpan()))
            do item = BitConverter.Int32BitsToSingle(random.Next() << 16 ^ random.Next());
            while (float.IsNaN(item));
        fixed (byte* bits = got) Ok(cuda.Memcpy(source, (IntPtr)bits, Bytes, cudaMemcpyKind.cudaMemcpyHostToDevice));
    }

    [DllImport("baselines", BestFitMapping = false)]
    static extern cudaError_t baseline_collective([MarshalAs(UnmanagedType.LPUTF8Str)] string name, IntPtr items, IntPtr other,
        int n, int k, IntPtr spare, IntPtr scratch, long bytes, cudaStream_t stream);

    static void Ok(cudaError_t status) => cuda.ERROR_CHECK(status);

    public static void Measure(cudaStream_t stream)
    {
        HybRunner runner = HybRunner.Cuda().SetStream(stream);
        var table = new CollectiveRows(stream);
        table.Rows<int, int>("Sum, int", (items, result, count) => runner.SumInto(items, result, count));
        table.Rows<byte, byte>("Sum, byte", (items, result, count) => runner.SumInto(items, result, count));
        table.Rows<float, float>("Max, float", (items, result, count) => runner.MaxInto(items, result, count));
        table.Rows<double, double>("Max, double", (items, result, count) => runner.MaxInto(items, result, count));
        table.Rows<int, int>("ExclusiveSum, int", (items, sums, count) => runner.ExclusiveSum(items, sums, count));
        table.Rows<long, long>("ExclusiveSum, long", (items, sums, count) => runner.ExclusiveSum(items, sums, count));
        table.Rows<int, int>("InclusiveScan, int",
            (items, results, count) => runner.InclusiveScan(items, results, new Xor(), count));
        table.Rows<Affine, Affine>("InclusiveScan, 16 bytes",
            (items, results, count) => runner.InclusiveScan(items, results, new Compose(), count));
        table.Rows<byte, byte>("Sort, byte", (keys, _, count) => runner.Sort(keys, count));
        table.Rows<int, int>("Sort, int", (keys, _, count) => runner.Sort(keys, count));
        table.Rows<float, float>("Sort, float", (keys, _, count) => runner.Sort(keys, count));
        table.Rows<long, long>("Sort, long", (keys, _, count) => runner.Sort(keys, count));
        table.Rows<int, int>("SortPairs, int and int", (keys, values, count) => runner.SortPairs(keys, values, count));
        table.Rows<double, int>("SortPairs, double and int", (keys, values, count) => runner.SortPairs(keys, values, count));
        table.Rows<long, long>("SortPairs, long and long", (keys, values, count) => runner.SortPairs(keys, values, count));
        table.Rows<int, Affine>("SortPairs, int and 16 bytes", (keys, values, count) => runner.SortPairs(keys, values, count));
        table.Rows<int, int>("TopK, int", (keys, top, count) => runner.TopK(keys, top.Slice(0, K), count));
    }

    void Rows<T, TOther>(string name, Collective<T, TOther> collective) where T : unmanaged where TOther : unmanaged
    {
        int most = Bytes / Math.Max(sizeof(T), sizeof(TOther));
        using var items = new ResidentArrayGeneric<T>(most);
        using var other = new ResidentArrayGeneric<TOther>(most);
        using var counted = new IntResidentArray(1);
        ResidentArray output = name.StartsWith("Sort,", StringComparison.Ordinal) ? items : other;
        Table.Heading($"{name}: microseconds", "CUB");
        foreach (int n in new[] { most, 1 << 20, 1 << 15, 1 << 10 })
        {
            counted[0] = n;
            void Cub() =>
                Ok(baseline_collective(name, items.DevicePointer, other.DevicePointer, n, K, spare, scratch, ScratchBytes, stream));
            ReadOnlySpan<byte> Outcome(Action work, byte[] into)
            {
                Microseconds(items, other, work);
                int bytes = n * (output == items ? sizeof(T) : sizeof(TOther));
                fixed (byte* to = into)
                    Ok(cuda.Memcpy((IntPtr)to, output.DevicePointer, bytes, cudaMemcpyKind.cudaMemcpyDeviceToHost));
                return into.AsSpan(0, bytes);
            }
            void Row(string label, ItemCount count)
            {
                void Ours() => collective(items, other, count);
                Table.Row(label, 1.15, 11, () => Microseconds(items, other, Cub), () => Microseconds(items, other, Ours),
                    () => Outcome(Cub, want).SequenceEqual(Outcome(Ours, got)));
            }
            Row(n < 1 << 20 ? $"{n >> 10} Ki items" : $"{n >> 20} Mi items", n);
            Row("  count on the device", new ItemCount(counted, atMost: n));
        }
    }

    // The copies undo a sort, empty the cache, and keep the GPU busy while the host queues what is timed.
    double Microseconds(ResidentArray items, ResidentArray other, Action work)
    {
        foreach (ResidentArray array in new[] { items, other })
            Ok(cuda.MemcpyAsync(array.DevicePointer, source, array.Size, cudaMemcpyKind.cudaMemcpyDeviceToDevice, stream));
        Ok(cuda.EventRecord(start, stream));
        work();
        Ok(cuda.EventRecord(stop, stream));
        Ok(cuda.EventSynchronize(stop));
        Ok(cuda.EventElapsedTime(out float ms, start, stop));
        return ms * 1000;
    }
}
