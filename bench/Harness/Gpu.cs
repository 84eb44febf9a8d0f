using System.Diagnostics;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>Times generated, plain and tuned kernels on one stream.</summary>
sealed class Gpu : Report
{
    readonly cudaStream_t stream;
    readonly cudaEvent_t[] events = new cudaEvent_t[22];
    readonly Dictionary<Baseline, double> baselines = [];
    readonly List<Result> results = [];

    sealed record Result(Row Row, double Plain, double Tuned, double Exact, double Fma, double Checked, double First);

    public Gpu()
    {
        Check(cuda.GetDeviceProperties(out cudaDeviceProp device, 0));
        Check(cuda.StreamCreate(out stream));
        foreach (ref cudaEvent_t marker in events.AsSpan()) Check(cuda.EventCreate(out marker));
        Multiprocessors = device.multiProcessorCount;
        Machine = $"{new string(device.name)}, {Multiprocessors} multiprocessors";
    }

    public override int Multiprocessors { get; }

    public override string Machine { get; }

    public override string Heading =>
        Line("median ms", "plain", "tuned", "exact", "fma", "checked", "exact/plain", "fma/plain", "fma/tuned", "checked/fma");

    public static void Check(cudaError_t status)
    {
        if (status != cudaError_t.cudaSuccess) throw new InvalidOperationException($"CUDA returned {status}");
    }

    public override void Measure(Workload workload)
    {
        double? first = null;
        foreach (Row row in workload.Rows())
        {
            double In(string mode) => Generated(row, mode, folder => Time(workload, row, folder, exact: mode == "exact"));
            double plain = Time(workload, row, row.Plain), tuned = Time(workload, row, row.Tuned);
            double exact = In("exact"), fma = In("fma"), withChecks = In("checked");
            first ??= fma;
            results.Add(new(row, plain, tuned, exact, fma, withChecks, first.Value));
            Console.WriteLine(Line(row.Name, Ms(plain), Ms(tuned), Ms(exact), Ms(fma), Ms(withChecks),
                Ratio(exact / plain), Ratio(fma / plain), Ratio(fma / tuned), Ratio(withChecks / fma)));
        }
    }

    public override void Summarise()
    {
        void Summary(string name, Kind kinds, Func<Result, double> ratio) =>
            Summarise(name, results.Where(result => (result.Row.Kind & kinds) != 0).Select(ratio));

        Summary("fma / plain, without contended atomics", Kind.Core, r => r.Fma / r.Plain);
        Summary("exact / plain, without contended atomics", Kind.Core, r => r.Exact / r.Plain);
        Summary("tuned / plain, without contended atomics", Kind.Core, r => r.Tuned / r.Plain);
        Summary("fma / tuned, contended atomics", Kind.Contended, r => r.Fma / r.Tuned);
        Summary("exact / plain, thread-index twins", Kind.Twin, r => r.Exact / r.Plain);
        Summary("abstraction / its workload's first row, fma", Kind.Abstraction, r => r.Fma / r.First);
        Summary("checked / fma", Kind.Core | Kind.Contended, r => r.Checked / r.Fma);
        Summary("exact / plain, loop nests", Kind.Nest, r => r.Exact / r.Plain);
        Summary("fma / plain, loop nests", Kind.Nest, r => r.Fma / r.Plain);
        Summary("fma / tuned, loop nests", Kind.Nest, r => r.Fma / r.Tuned);
    }

    double Time(Workload workload, Row row, string folder, bool exact)
    {
        HybRunner runner = HybRunner.Cuda($"{folder}/Bench_CUDA.dll");
        object kernels = Wrap(row.Timing == Timing.Events ? runner.SetStream(stream) : runner, row);
        void Launch() => row.Launch(kernels);
        CheckOnce(workload, exact, Launch);
        return row.Timing switch
        {
            Timing.Events => BetweenEvents(Launch),
            Timing.WholeCall => WholeCall(Launch),
            _ => Median(7, _ =>
            {
                Launch();
                return runner.LastKernelDuration.Elapsed.TotalMilliseconds;
            }),
        };
    }

    double Time(Workload workload, Row row, Baseline baseline)
    {
        if (baselines.TryGetValue(baseline, out double ms)) return ms;
        return baselines[baseline] = Attempt(baseline.Kernel, () =>
        {
            using var library = new BaselineLibrary(baseline.Suite);
            void Launch() => Check(library.Launch(baseline, stream));
            CheckOnce(workload, exact: false, Launch);
            return row.Timing == Timing.WholeCall ? WholeCall(Launch) : BetweenEvents(Launch);
        });
    }

    static void CheckOnce(Workload workload, bool exact, Action launch)
    {
        workload.Reset();
        Check(cuda.DeviceSynchronize());
        launch();
        Check(cuda.DeviceSynchronize());
        Verify(workload, exact);
    }

    static double WholeCall(Action launch) => Median(7, _ =>
    {
        long start = Stopwatch.GetTimestamp();
        launch();
        Check(cuda.DeviceSynchronize());
        return Stopwatch.GetElapsedTime(start).TotalMilliseconds;
    });

    /// <summary>The median time between events, with the queue kept full.</summary>
    double BetweenEvents(Action launch)
    {
        // The first series warms the clocks up, and shows whether the kernel is too slow to repeat often.
        double estimate = Series(launch, 3);
        return estimate > 50 ? estimate : Series(launch, estimate > 5 ? 7 : events.Length - 1);
    }

    double Series(Action launch, int count)
    {
        for (int i = 0; i <= count; i++)
        {
            launch();
            Check(cuda.EventRecord(events[i], stream));
        }
        Check(cuda.DeviceSynchronize());
        return Median(count, i =>
        {
            Check(cuda.EventElapsedTime(out float ms, events[i], events[i + 1]));
            return ms;
        });
    }
}
