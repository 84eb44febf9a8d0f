using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>Sets the times of generated kernels beside those of hand-written ones. A time that does not exist is NaN.</summary>
sealed class Gpu : Report
{
    readonly GpuTimer timer = new();
    readonly Lazy<Roofline> roofline;
    readonly Dictionary<Baseline, double> baselines = [];
    readonly List<Result> results = [];

    sealed record Result(Row Row, double Plain, double Tuned, double Exact, double Fma, double Unchecked)
    {
        public double AnyOrder { get; init; }
        public double Unfused { get; init; }
        public double Library { get; init; }
        public double Best { get; init; }
        public double Floor { get; init; }

        /// <summary>Its time over that of the row that it varies: the first spelling, or step for step the round size.</summary>
        public double Relative { get; init; }
    }

    public Gpu()
    {
        Check(cuda.GetDeviceProperties(out cudaDeviceProp device, 0));
        Multiprocessors = device.multiProcessorCount;
        Machine = $"{new string(device.name)}, {Multiprocessors} multiprocessors";
        roofline = new(() => new(baseline => Attempt(baseline.Kernel, () => timer.Time(baseline)), Multiprocessors));
    }

    public override int Multiprocessors { get; }

    public override string Machine { get; }

    public override string Heading(Suite suite) => suite == Suite.Kernels
        ? Line("median ms", "plain", "tuned", "exact", "fma", "unchecked", "exact/plain", "fma/plain", "fma/tuned", "fma/unch.")
        : Line("median ms", "floor", "plain", "unfused", "library", "best", "exact", "fma", "unchecked", "any-order",
            "exact/unf.", "any/best", "fma/unch.", "over first");

    public static void Check(cudaError_t status)
    {
        if (status != cudaError_t.cudaSuccess) throw new InvalidOperationException($"CUDA returned {status}");
    }

    public override void Measure(Workload workload)
    {
        Result? first = null;
        foreach (Row row in workload.Rows())
        {
            var r = new Result(row, Time(workload, row, row.Plain), Time(workload, row, row.Tuned),
                Time(workload, row, "exact"), Time(workload, row, "fma"), Time(workload, row, "unchecked"));
            first ??= r;
            r = row.Rivals is { } rivals ? WithRivals(r, rivals, workload, first) : r with { Relative = r.Fma / first.Fma };
            results.Add(r);
            Console.WriteLine(row.Rivals is null
                ? Line(row.Name, Ms(r.Plain), Ms(r.Tuned), Ms(r.Exact), Ms(r.Fma), Ms(r.Unchecked),
                    Ratio(r.Exact / r.Plain), Ratio(r.Fma / r.Plain), Ratio(r.Fma / r.Tuned), Ratio(r.Fma / r.Unchecked))
                : Line(row.Name, Ms(r.Floor), Ms(r.Plain), Ms(r.Unfused), Ms(r.Library), Ms(r.Best),
                    Ms(r.Exact), Ms(r.Fma), Ms(r.Unchecked), Ms(r.AnyOrder),
                    Ratio(r.Exact / r.Unfused), Ratio(r.AnyOrder / r.Best), Ratio(r.Fma / r.Unchecked), Ratio(r.Relative)));
        }
    }

    public override void Summarise()
    {
        void Summary(string name, Kind kinds, Func<Result, double> ratio) =>
            Summarise(name, results.Where(result => (kinds & result.Row.Kind) != 0).Select(ratio));

        Summary("fma / plain, without contended atomics", Kind.Core, r => r.Fma / r.Plain);
        Summary("exact / plain, without contended atomics", Kind.Core, r => r.Exact / r.Plain);
        Summary("tuned / plain, without contended atomics", Kind.Core, r => r.Tuned / r.Plain);
        Summary("fma / tuned, contended atomics", Kind.Contended, r => r.Fma / r.Tuned);
        Summary("exact / plain, thread-index twins", Kind.Twin, r => r.Exact / r.Plain);
        Summary("abstraction / its workload's first row, fma", Kind.Abstraction, r => r.Relative);
        Summary("LINQ / its loop, fma", Kind.Query, r => r.Relative);
        foreach (Kind kind in new[] { Kind.Nest, Kind.Shape, Kind.Program })
        {
            Summary($"exact / unfused, {Describe(kind)}", kind, r => r.Exact / r.Unfused);
            Summary($"any-order / best, {Describe(kind)}", kind, r => r.AnyOrder / r.Best);
        }
        var product = results.Where(r => r.Row.Name == "matmul:rows").ToList();
        Summarise("exact / cuBLAS, matmul:rows", product.Select(r => r.Exact / r.Library));
        Summarise("fma / cuBLAS, matmul:rows", product.Select(r => r.Fma / r.Library));
        Summary("second spelling / first, exact", Kind.Spelling, r => r.Relative);
        if (results.Any(r => r.Row.Kind != Kind.Odd)) Summary("odd size / round, for each step, exact", Kind.Odd, r => r.Relative);
        Summary("fma / unchecked, flat workloads", Kind.Core | Kind.Contended, r => r.Fma / r.Unchecked);
        Summarise("fma / unchecked, all rows", results.Select(r => r.Fma / r.Unchecked));
        if (roofline.IsValueCreated) Console.WriteLine($"The floor is from {roofline.Value}.");
    }

    Result WithRivals(Result r, Rivals rivals, Workload workload, Result first)
    {
        double Rival(Baseline? baseline) => Time(workload, r.Row, baseline);
        bool hasLibrary = rivals.Library is { } library && File.Exists(BaselineLibrary.PathOf(library));
        r = r with { Unfused = Rival(rivals.Unfused), Library = hasLibrary ? Rival(rivals.Library) : double.NaN };
        return r with
        {
            AnyOrder = Time(workload, r.Row, "any-order"),
            Best = new[] { r.Plain, r.Tuned, r.Unfused, r.Library, Rival(rivals.AnyOrder) }.Aggregate(double.MinNumber),
            Floor = roofline.Value.Floor(rivals.Work),
            Relative = r.Row.Kind switch
            {
                Kind.Spelling => r.Exact / TimedAs(r.Row.Timing, first, workload),
                Kind.Odd when results.Find(round => r.Row.Name == $"{round.Row.Name}:odd") is { } round => PerStep(r) / PerStep(round),
                _ => double.NaN,
            },
        };
    }

    static double PerStep(Result result) => result.Exact / result.Row.Rivals!.Work.Steps;

    /// <summary>A row's exact time by another way of timing. Waiting for a kernel adds microseconds that events do not see.</summary>
    double TimedAs(Timing timing, Result result, Workload workload) => timing == result.Row.Timing
        ? result.Exact
        : Attempt(result.Row.Name, () => timer.Time(workload, result.Row with { Timing = timing }, "exact", exact: true));

    double Time(Workload workload, Row row, string mode) =>
        Generated(row, mode, folder => Directory.Exists(folder) ? timer.Time(workload, row, folder, exact: mode == "exact") : double.NaN);

    double Time(Workload workload, Row row, Baseline? baseline)
    {
        if (baseline is null) return double.NaN;
        if (baselines.TryGetValue(baseline, out double ms)) return ms;
        return baselines[baseline] = Attempt($"{baseline.Kernel}, {baseline.Library}", () => timer.Time(workload, row, baseline));
    }
}
