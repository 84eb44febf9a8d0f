using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>A table of times. A measurement that fails is reported and becomes NaN, and the others still run.</summary>
abstract class Report
{
    /// <summary>The folder of a second compiler's output, or of nvcc's builds, if there is one to compare with.</summary>
    static readonly string Other = Environment.GetEnvironmentVariable("BENCH_OTHER") ?? "other";

    const int CellWidth = 12;

    readonly List<(Row Row, string Mode, double Ours, double Other)> compared = [];

    public int Failures { get; private set; }

    public abstract int Multiprocessors { get; }

    public abstract string Machine { get; }

    public abstract string Heading(Suite suite);

    public abstract void Measure(Workload workload);

    public abstract void Summarise();

    /// <summary>Prints the second compiler's times, and ours over them.</summary>
    public void Compare()
    {
        if (compared.Count == 0) return;
        string[] modes = [.. compared.Select(time => time.Mode).Distinct()];
        Console.WriteLine(Line($"other: {Other}/", [.. modes, .. modes.Select(_ => "ours/other")]));
        foreach (var row in compared.GroupBy(time => time.Row))
        {
            var blank = (row.Key, Mode: "", Ours: double.NaN, Other: double.NaN);
            var times = modes.Select(mode => row.FirstOrDefault(time => time.Mode == mode, blank)).ToList();
            Console.WriteLine(Line(row.Key.Name,
                [.. times.Select(time => Ms(time.Other)), .. times.Select(time => Ratio(time.Ours / time.Other))]));
        }
        Console.WriteLine();
        foreach (var group in compared.GroupBy(time => $"{time.Mode}, {Describe(time.Row.Kind)}"))
        {
            Summarise($"ours / other, {group.Key}", group.Select(time => time.Ours / time.Other));
        }
        Console.WriteLine();
    }

    /// <summary>The time of the satellite in a mode's folder. The second compiler's is measured right after it.</summary>
    protected double Generated(Row row, string mode, Func<string, double> measure)
    {
        double In(string folder) => Attempt($"{row.Name}, {folder}", () => measure(folder));
        double ours = In(mode);
        if (Directory.Exists(Other)) compared.Add((row, mode, ours, In($"{Other}/{mode}")));
        return ours;
    }

    protected double Attempt(string name, Func<double> measure)
    {
        try
        {
            return measure();
        }
        catch (Exception error)
        {
            Failures++;
            Console.WriteLine($"FAILED {name.Trim()}: {error.GetType().Name}: {error.Message}");
            return double.NaN;
        }
    }

    public static void Verify(Workload workload, bool exact)
    {
        if (!workload.IsCorrect(exact)) throw new InvalidDataException("the result is wrong");
    }

    public static object Wrap(HybRunner runner, Row row)
    {
        if (row.Geometry is { } g) runner.SetDistrib(new dim3(g.GridX, g.GridY, 1), new dim3(g.BlockX, g.BlockY, 1));
        return runner.Wrap(new Kernels());
    }

    protected static string Describe(Kind kind) => kind switch
    {
        Kind.Nest => "the nests",
        Kind.Spelling => "second spellings",
        Kind.Shape => "other shapes",
        Kind.Odd => "odd sizes",
        Kind.Program => "programs",
        Kind.Loop => "loops beside LINQ",
        Kind.Query => "LINQ",
        _ => "flat workloads",
    };

    public static double Median(int count, Func<int, double> sample) =>
        Enumerable.Range(0, count).Select(sample).Order().ToArray()[count / 2];

    protected static void Summarise(string name, IEnumerable<double> ratios)
    {
        double[] all = [.. ratios];
        if (all.Length == 0) return;
        double mean = Math.Exp(all.Average(Math.Log)), worst = all.Aggregate(Math.Max);
        Console.WriteLine($"{name,-46} geometric mean of {all.Length,2}: {Ratio(mean)}   worst: {Ratio(worst)}");
    }

    protected static string Line(string name, params string[] cells) =>
        $"{name,-22}" + string.Concat(cells.Select(cell => $"{cell,CellWidth}"));

    protected static string Ms(double ms) => double.IsNaN(ms) ? "-" : $"{ms:F4}";

    protected static string Ratio(double ratio) => double.IsNaN(ratio) ? "-" : $"{ratio:F3}";
}
