namespace Bench;

/// <summary>A launch's grid and blocks. Only a baseline needs to be told its shared memory.</summary>
readonly record struct Geometry(int GridX, int BlockX, int GridY = 1, int BlockY = 1, int SharedBytes = 0);

/// <summary>A group of workloads, whose hand-written baselines are one source.</summary>
enum Suite { Kernels, Nests, Programs }

/// <summary>A launch of a kernel, or a call of a launcher, in Baselines/.</summary>
sealed class Baseline(string kernel, Geometry geometry, params object[] arguments)
{
    /// <summary>The file that holds it, without its folder and extension.</summary>
    public string Library { get; init; } = "kernels";

    /// <summary>Its result must have .NET's bits.</summary>
    public bool IsExact { get; init; }

    public string Kernel => kernel;
    public Geometry Geometry => geometry;
    public object[] Arguments => arguments;
}

[Flags]
enum Kind
{
    /// <summary>One of the ten workloads in the geometric mean.</summary>
    Core = 1,
    /// <summary>One of the two whose plain kernel fights over atomics, and is too slow to be a yardstick.</summary>
    Contended = 2,
    /// <summary>A plain kernel's twin in thread indices.</summary>
    Twin = 4,
    /// <summary>Another spelling of its workload's first row.</summary>
    Abstraction = 8,
    /// <summary>One of the ten loop nests written for .NET's <c>Parallel.For</c>.</summary>
    Nest = 16,
    /// <summary>Another spelling of the nest in its workload's first row.</summary>
    Spelling = 32,
    /// <summary>A nest with another shape or element type.</summary>
    Shape = 64,
    /// <summary>A nest again, with sizes that are not multiples of anything.</summary>
    Odd = 128,
    /// <summary>An entry point that has several loops, or whose data stays on the host.</summary>
    Program = 256,

    /// <summary>A loop that is there for the LINQ in the next row.</summary>
    Loop = 1024,
    /// <summary>Its workload's first row, in LINQ.</summary>
    Query = 2048,

    Flat = Core | Contended | Twin | Abstraction,
}

/// <summary>What a row's times on a GPU are.</summary>
enum Timing
{
    /// <summary>Between events, on resident arrays.</summary>
    Events,
    /// <summary>The same, but the generated kernel's arguments cannot be resident: its time is <c>LastKernelDuration</c>.</summary>
    KernelDuration,
    /// <summary>The whole call, from ordinary memory and back.</summary>
    WholeCall,
}

/// <summary>An entry point, and the baselines that it is measured against. With no geometry, the launch chooses.</summary>
sealed record Row(string Name, Kind Kind, Action<dynamic> Launch, Baseline? Plain, Baseline? Tuned, Geometry? Geometry = null)
{
    public Timing Timing { get; init; }

    /// <summary>What else a row that is not flat is measured against.</summary>
    public Rivals? Rivals { get; init; }
}

/// <summary>The best bit-exact baseline, those that add in any order, and the least work that any kernel must do.</summary>
sealed record Rivals(Baseline Unfused, Baseline? AnyOrder, Baseline? Library, Work Work);

/// <summary>The steps of a nest's innermost loop, and the bytes of its arrays.</summary>
readonly record struct Work(double Steps, bool InDouble, long Bytes);

/// <summary>What decides the data and its sizes: arrays are 2^Shrink times smaller than on a GPU.</summary>
sealed record Setting(bool OnGpu, int Shrink, int Multiprocessors, ulong Seed)
{
    public const int Tiny = 10;

    /// <summary>Each size of a nest is one more than its round value.</summary>
    public bool IsOdd { get; init; }

    /// <summary>Element <paramref name="i"/> of a random stream (SplitMix64), so that threads can fill arrays.</summary>
    public ulong Bits(int stream, long i)
    {
        ulong z = Seed + (((ulong)stream << 40) + (ulong)i) * 0x9E3779B97F4A7C15;
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
        return z ^ (z >> 31);
    }

    public float Uniform(int stream, long i, float low, float high) => low + (high - low) * (Bits(stream, i) >> 40) / (1 << 24);
}

/// <summary>Owns random inputs, and knows the right outputs for them.</summary>
abstract class Workload(Setting setting) : IDisposable
{
    protected const int Block = 256, Tile = 16;

    readonly List<IDisposable> buffers = [];

    public abstract Row[] Rows();

    /// <summary>Prepares the outputs for one launch.</summary>
    public abstract void Reset();

    /// <summary>Checks the outputs of that launch. Unless it is <paramref name="exact"/>, it may have fused operations.</summary>
    public abstract bool IsCorrect(bool exact);

    public void Dispose() => buffers.ForEach(buffer => buffer.Dispose());

    protected Geometry Strided => new(16 * setting.Multiprocessors, Block);

    protected Geometry Strided2D => new(16, Tile, setting.Multiprocessors, Tile);

    protected static Geometry OneThreadEach(int count) => new(count / Block, Block);

    protected int Count(int log2) => 1 << (log2 - setting.Shrink);

    protected int Side(int log2) => 1 << (log2 - setting.Shrink / 2);

    protected Buffer<T> Output<T>(int count, bool onHost = false) where T : unmanaged
    {
        var buffer = new Buffer<T>(count, setting.OnGpu && !onHost);
        buffers.Add(buffer);
        return buffer;
    }

    protected Buffer<T> Input<T>(int count, Func<int, T> element) where T : unmanaged
    {
        Buffer<T> buffer = Output<T>(count);
        Total(count, i =>
        {
            buffer.Host[i] = element(i);
            return 0;
        });
        buffer.Upload();
        return buffer;
    }

    protected Buffer<float> Input(int count, int stream, float low, float high) => Input(count, i => Uniform(stream, i, low, high));

    protected ulong Bits(int stream, long i) => setting.Bits(stream, i);

    protected float Uniform(int stream, long i, float low, float high) => setting.Uniform(stream, i, low, high);

    /// <summary>The sum of the terms from 0 to <paramref name="count"/>, on all cores.</summary>
    protected static long Total(int count, Func<int, long> term)
    {
        const long Parts = 256;
        long total = 0;
        Parallel.For(0, Parts, part =>
        {
            long sum = 0;
            for (int i = (int)(count * part / Parts), end = (int)(count * (part + 1) / Parts); i < end; i++) sum += term(i);
            Interlocked.Add(ref total, sum);
        });
        return total;
    }

    protected static bool All(int count, Func<int, bool> holds) => Total(count, i => holds(i) ? 0 : 1) == 0;

    protected static bool Near(double got, double want, double tolerance) => Math.Abs(got - want) <= tolerance;
}
