using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

struct Xor : IOperator<int>
{
    public readonly int Apply(int a, int b) => a ^ b;
}

/// <summary>Times each collective between CUDA events, against CUB on the same arrays with a count that it is told.</summary>
static class CollectiveRows
{
    const int Length = 64 << 20, K = 1000;
    const long Bytes = Length * sizeof(int), ScratchBytes = 2 * Bytes;

    [DllImport("baselines", BestFitMapping = false)]
    static extern cudaError_t baseline_collective([MarshalAs(UnmanagedType.LPUTF8Str)] string name, IntPtr keys, IntPtr values,
        IntPtr results, int n, int k, IntPtr spare, IntPtr scratch, long bytes, cudaStream_t stream);

    static void Ok(cudaError_t status) => cuda.ERROR_CHECK(status);

    public static void Measure(cudaStream_t stream)
    {
        HybRunner runner = HybRunner.Cuda().SetStream(stream);
        using IntResidentArray source = new(Length), keys = new(Length), values = new(Length), results = new(Length);
        using IntResidentArray top = new(K), counted = new(1);
        using FloatResidentArray floats = new(Length), largest = new(1);
        var random = new Random(1);
        foreach (ref int key in source.Span) key = random.Next(int.MinValue, int.MaxValue);
        foreach (ref float item in floats.Span) item = random.NextSingle();
        Ok(cuda.Malloc(out IntPtr spare, 2 * Bytes));
        Ok(cuda.Malloc(out IntPtr scratch, ScratchBytes));
        Ok(cuda.EventCreate(out cudaEvent_t start));
        Ok(cuda.EventCreate(out cudaEvent_t stop));

        (string Name, string Detail, ResidentArray Items, ResidentArray Output, Action<ItemCount> Run)[] rows =
        [
            ("Sum", "int", keys, top, count => runner.SumInto(keys, top, count)),
            ("Max", "float", floats, largest, count => runner.MaxInto(floats, largest, count)),
            ("ExclusiveSum", "int", keys, results, count => runner.ExclusiveSum(keys, results, count)),
            ("InclusiveScan", "C# operator", keys, results, count => runner.InclusiveScan(keys, results, new Xor(), count)),
            ("Sort", "int", keys, keys, count => runner.Sort(keys, count)),
            ("SortPairs", "int and int", keys, values, count => runner.SortPairs(keys, values, count)),
            ("TopK", $"{K} ints", keys, top, count => runner.TopK(keys, top, count)),
        ];

        // The copies undo a sort, empty the cache, and keep the GPU busy while the host queues what is timed.
        double Microseconds(Action work)
        {
            foreach (ResidentArray array in new[] { keys, values })
                Ok(cuda.MemcpyAsync(array.DevicePointer, source.DevicePointer, Bytes, cudaMemcpyKind.cudaMemcpyDeviceToDevice, stream));
            Ok(cuda.EventRecord(start, stream));
            work();
            Ok(cuda.EventRecord(stop, stream));
            Ok(cuda.EventSynchronize(stop));
            Ok(cuda.EventElapsedTime(out float ms, start, stop));
            return ms * 1000;
        }
        int[] Outcome(ResidentArray output, Action work)
        {
            Ok(cuda.MemsetAsync(output.DevicePointer, 0, output.Size, stream));
            Microseconds(work);
            output.RefreshHost();
            return output is IntResidentArray ints ? ints.ReadOnlySpan.ToArray() : [BitConverter.SingleToInt32Bits(largest[0])];
        }

        foreach (int n in new[] { Length, 1 << 20 })
        {
            Table.Heading($"microseconds for {n >> 20} Mi items");
            counted[0] = n;
            foreach (var (name, detail, items, output, run) in rows)
            {
                void Cub() => Ok(baseline_collective(
                    name, items.DevicePointer, values.DevicePointer, output.DevicePointer, n, K, spare, scratch, ScratchBytes, stream));
                int[] want = Outcome(output, Cub);
                void Row(string label, ItemCount count) => Table.Row(label, 1.05, 21, () => Microseconds(Cub),
                    () => Microseconds(() => run(count)), () => Outcome(output, () => run(count)).AsSpan().SequenceEqual(want));
                Row($"{name}, {detail}", n);
                Row("  count on the device", new ItemCount(counted, atMost: n));
            }
        }
    }
}
