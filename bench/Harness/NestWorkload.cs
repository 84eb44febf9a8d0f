using System.Numerics;
using System.Runtime.InteropServices;

namespace Bench;

/// <summary>Runs each spelling of a <see cref="Nest"/>, and compares its result with that of the first on .NET.</summary>
sealed class NestWorkload : Workload
{
    readonly Nest nest;
    readonly object[] initial;
    readonly IBuffer?[] buffers;
    readonly Array want;
    readonly Lazy<double> largest;

    /// <summary>The arguments that a call changes. Only those need resetting.</summary>
    readonly int[] written;

    /// <summary>The entry point's arguments. A <c>T[,]</c> or <c>T[][]</c> is itself, and only the baselines use its buffer.</summary>
    readonly object[] arguments;

    /// <summary>The arguments of the last call, unless that was a baseline's.</summary>
    object[]? passed;

    public NestWorkload(Nest nest, Setting setting) : base(setting)
    {
        (this.nest, initial) = (nest, nest.Arguments(setting));
        object[] after = [.. initial.AsParallel().AsOrdered().Select(Copy)];
        nest.Call(new Managed(), after);
        want = Flatten(after[nest.Result]);
        largest = new(Largest);
        int[] arrays = [.. Enumerable.Range(0, initial.Length).Where(i => initial[i] is Array)];
        written = [.. arrays.Where(i => i == nest.Result || !AreSame(Flatten(initial[i]), Flatten(after[i])))];
        buffers = [.. initial.Select(value => value is Array ? BufferLike(Flatten(value)) : null)];
        arguments = [.. initial];
        foreach (int i in arrays.Except(written)) Restore(i);
    }

    public override Row[] Rows()
    {
        string suite = BaselineLibrary.NameOf(nest.Suite);
        object[] onDevice = [.. initial.Select((value, i) => buffers[i] ?? value)];
        Baseline Twin(string kind, string library, bool isExact = false) =>
            new(nest.Name.Split(':')[0] + kind, default, onDevice) { Library = library, IsExact = isExact };
        Baseline? Optional(Twins kind, string library) => nest.Twins.HasFlag(kind) ? Twin($"{kind}", library) : null;

        Baseline plain = Twin("Plain", suite);
        Baseline? tuned = Optional(Twins.Tuned, suite);
        var rivals = new Rivals(Twin(tuned is null ? "Plain" : "Tuned", $"{suite}-unfused", isExact: true),
            Optional(Twins.AnyOrder, suite), Optional(Twins.Library, "libraries") ?? Optional(Twins.Graph, suite), Work);

        Row RowOf(string name, Kind kind, Action<dynamic, dynamic[]> call, Timing timing, bool onHost) =>
            new(name, kind, kernels => call(kernels, passed = onHost ? HostArguments : arguments), plain, tuned ?? plain)
            { Timing = timing, Rivals = rivals };
        return
        [
            RowOf(nest.Name, nest.Kind, nest.Call, nest.Timing, onHost: false),
            .. nest.Spellings.Select(s => RowOf($"  {s.Name}", Kind.Spelling, s.Call, s.Timing, onHost: s.Timing != nest.Timing)),
        ];
    }

    public override void Reset()
    {
        passed = null;
        foreach (int i in written) Restore(i);
    }

    public override bool IsCorrect(bool exact)
    {
        Array got = passed?[nest.Result] is Array onHost ? Flatten(onHost) : buffers[nest.Result]!.Download();
        if (AreSame(got, want)) return true;
        if (exact && !nest.IsTranscendental) return false;

        // A fraction of the largest real, or of the number of integers.
        double tolerance = exact ? 1e-5 : 1e-3;
        bool AllNear(Func<int, double> distance)
        {
            double limit = tolerance * largest.Value;
            return All(want.Length, i => distance(i) <= limit);
        }
        return (got, want) switch
        {
            (float[] a, float[] b) => AllNear(i => Math.Abs(a[i] - b[i])),
            (double[] a, double[] b) => AllNear(i => Math.Abs(a[i] - b[i])),
            (Vector3[] a, Vector3[] b) => AllNear(i => Vector3.Distance(a[i], b[i])),
            (int[] a, int[] b) => Total(want.Length, i => a[i] == b[i] ? 0 : 1) <= tolerance * want.Length,
            _ => false,
        };
    }

    object[] HostArguments => [.. initial.Select((value, i) => buffers[i]?.Host ?? value)];

    Work Work => new(
        Steps: nest.Sizes?.Invoke(initial).Aggregate(1.0, (product, size) => product * (int)size) ?? want.Length,
        InDouble: want is double[],
        Bytes: buffers.Sum(buffer => buffer is null ? 0L : Bytes(buffer.Host).Length));

    double Largest() => want switch
    {
        float[] values => values.AsParallel().Max(Math.Abs),
        double[] values => values.AsParallel().Max(Math.Abs),
        _ => ((Vector3[])want).Max(vector => vector.Length()),
    };

    void Restore(int i)
    {
        IBuffer buffer = buffers[i]!;
        buffer.Upload(Flatten(initial[i]));
        arguments[i] = initial[i] is float[,] or float[][]? Copy(initial[i]) : (object)buffer.Array;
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
            Body[] => Output<Body>(values.Length, onHost),
            Vector3[] => Output<Vector3>(values.Length, onHost),
            _ => throw new NotSupportedException($"a buffer for {values.GetType()}"),
        };
    }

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

    static bool AreSame(Array a, Array b) => Bytes(a).SequenceEqual(Bytes(b));

    static Span<byte> Bytes(Array array) =>
        MemoryMarshal.CreateSpan(ref MemoryMarshal.GetArrayDataReference(array), array.Length * Marshal.SizeOf(array.GetType().GetElementType()!));
}
