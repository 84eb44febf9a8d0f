using System.Diagnostics;
using Hybridizer.Runtime.CUDAImports;
using static Bench.Gpu;

namespace Bench;

/// <summary>Checks a generated or hand-written kernel's result once, then times it. All run on one stream.</summary>
sealed class GpuTimer
{
    readonly cudaStream_t stream;
    readonly cudaEvent_t[] events = new cudaEvent_t[22];

    public GpuTimer()
    {
        Check(cuda.StreamCreate(out stream));
        foreach (ref cudaEvent_t marker in events.AsSpan()) Check(cuda.EventCreate(out marker));
    }

    public double Time(Workload workload, Row row, string folder, bool exact)
    {
        HybRunner runner = HybRunner.Cuda($"{folder}/Bench_CUDA.dll");
        object kernels = Report.Wrap(row.Timing == Timing.Events ? runner.SetStream(stream) : runner, row);
        void Launch() => row.Launch(kernels);
        CheckOnce(workload, exact, Launch);
        return row.Timing switch
        {
            Timing.Events => BetweenEvents(Launch),
            Timing.WholeCall => WholeCall(Launch),
            _ => Report.Median(runner.LastKernelDuration.ElapsedMilliseconds > 50 ? 1 : 7, _ =>
            {
                Launch();
                return runner.LastKernelDuration.Elapsed.TotalMilliseconds;
            }),
        };
    }

    public double Time(Workload workload, Row row, Baseline baseline)
    {
        using var library = new BaselineLibrary(baseline);
        void Launch() => Check(library.Launch(baseline, stream));
        CheckOnce(workload, baseline.IsExact, Launch);
        return row.Timing == Timing.WholeCall ? WholeCall(Launch) : BetweenEvents(Launch);
    }

    /// <summary>Times a baseline that has no result.</summary>
    public double Time(Baseline baseline)
    {
        using var library = new BaselineLibrary(baseline);
        return BetweenEvents(() => Check(library.Launch(baseline, stream)));
    }

    static void CheckOnce(Workload workload, bool exact, Action launch)
    {
        workload.Reset();
        Check(cuda.DeviceSynchronize());
        launch();
        Check(cuda.DeviceSynchronize());
        Report.Verify(workload, exact);
    }

    static double WholeCall(Action launch) => Report.Median(7, _ =>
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
        double estimate = Series(launch, 1);
        return estimate > 20 ? estimate : Series(launch, estimate > 2 ? 7 : events.Length - 1);
    }

    double Series(Action launch, int count)
    {
        for (int i = 0; i <= count; i++)
        {
            launch();
            Check(cuda.EventRecord(events[i], stream));
        }
        Check(cuda.DeviceSynchronize());
        return Report.Median(count, i =>
        {
            Check(cuda.EventElapsedTime(out float ms, events[i], events[i + 1]));
            return ms;
        });
    }
}
