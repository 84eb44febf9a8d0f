using System.Runtime.InteropServices;

namespace Bench;

/// <summary>Runs a <see cref="Nest"/>, and compares its result with that of the same method on .NET.</summary>
sealed class NestWorkload : Workload
{
    readonly Nest nest;
    readonly object[] initial;
    readonly IBuffer?[] buffers;
    readonly Array want;

    /// <summary>The entry point's arguments. A <c>T[,]</c> or <c>T[][]</c> is itself, and only the baselines use its buffer.</summary>
    readonly object[] arguments;
    bool calledEntryPoint;

    public NestWorkload(Nest nest, Setting setting) : base(setting)
    {
        (this.nest, initial) = (nest, nest.Arguments(setting));
        object[] copies = [.. initial.Select(Copy)];
        nest.Call(new Managed(), copies);
        want = Flatten(copies[nest.Result]);
        buffers = [.. initial.Select(value => value is Array ? BufferLike(Flatten(value)) : null)];
        arguments = new object[initial.Length];
    }

    public override Row[] Rows()
    {
        Baseline Twin(string kind) =>
            new(nest.Name.Split(':')[0] + kind, default, [.. initial.Select((value, i) => buffers[i] ?? value)]) { Suite = Suite.Nests };
        void Launch(object kernels)
        {
            calledEntryPoint = true;
            nest.Call(kernels, arguments);
        }
        Baseline plain = Twin("Plain");
        return [new(nest.Name, Kind.Nest, Launch, plain, nest.HasTuned ? Twin("Tuned") : plain) { Timing = nest.Timing }];
    }

    public override void Reset()
    {
        calledEntryPoint = false;
        for (int i = 0; i < initial.Length; i++)
        {
            IBuffer? buffer = buffers[i];
            buffer?.Upload(Flatten(initial[i]));
            arguments[i] = buffer is null || IsShaped(initial[i]) ? Copy(initial[i]) : (object)buffer.Array;
        }
    }

    public override bool IsCorrect(bool exact)
    {
        object result = arguments[nest.Result];
        Array got = calledEntryPoint && IsShaped(result) ? Flatten(result) : buffers[nest.Result]!.Download();
        if (Bytes(got).SequenceEqual(Bytes(want))) return true;
        if (exact && !nest.IsTranscendental) return false;

        // A fraction of the largest real, or of the number of integers.
        double tolerance = exact ? 1e-5 : 1e-3;
        bool AllNear(Func<int, double> a, Func<int, double> b, double largest) =>
            All(want.Length, i => Near(a(i), b(i), tolerance * largest));
        bool FewDiffer(Func<int, bool> same) => Total(want.Length, i => same(i) ? 0 : 1) <= tolerance * want.Length;
        return (got, want) switch
        {
            (float[] a, float[] b) => AllNear(i => a[i], i => b[i], b.Max(Math.Abs)),
            (double[] a, double[] b) => AllNear(i => a[i], i => b[i], b.Max(Math.Abs)),
            (int[] a, int[] b) => FewDiffer(i => a[i] == b[i]),
            _ => false,
        };
    }

    IBuffer BufferLike(Array values)
    {
        bool onHost = nest.Timing == Timing.WholeCall;
        return values switch
        {
            float[] => Output<float>(values.Length, onHost),
            double[] => Output<double>(values.Length, onHost),
            int[] => Output<int>(values.Length, onHost),
            byte[] => Output<byte>(values.Length, onHost),
            _ => throw new NotSupportedException($"a buffer for {values.GetType()}"),
        };
    }

    static bool IsShaped(object value) => value is float[,] or float[][];

    static object Copy(object value) => value switch
    {
        float[][] rows => Array.ConvertAll(rows, row => (float[])row.Clone()),
        Array array => array.Clone(),
        _ => value,
    };

    static Array Flatten(object value) => value switch
    {
        float[][] rows => rows.SelectMany(row => row).ToArray(),
        float[,] grid => MemoryMarshal.Cast<byte, float>(Bytes(grid)).ToArray(),
        _ => (Array)value,
    };

    static Span<byte> Bytes(Array array) =>
        MemoryMarshal.CreateSpan(ref MemoryMarshal.GetArrayDataReference(array), Buffer.ByteLength(array));
}
