using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>Times generated, plain and tuned kernels on one stream.</summary>
sealed unsafe class Gpu : Report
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
            double Generated(string mode) => Attempt($"{row.Name}, {mode}", () =>
            {
                object kernels = Wrap(HybRunner.Cuda($"{mode}/Bench_CUDA.dll").SetStream(stream), row);
                return Time(workload, exact: mode == "exact", () => row.Launch(kernels));
            });
            double plain = Time(workload, row.Plain), tuned = Time(workload, row.Tuned);
            double exact = Generated("exact"), fma = Generated("fma"), withChecks = Generated("checked");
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
    }

    double Time(Workload workload, Baseline baseline)
    {
        if (baselines.TryGetValue(baseline, out double ms)) return ms;
        return baselines[baseline] = Attempt(baseline.Kernel, () => Time(workload, exact: false, () => Launch(baseline)));
    }

    /// <summary>Checks one launch, then returns the median time between events with the queue kept full.</summary>
    double Time(Workload workload, bool exact, Action launch)
    {
        workload.Reset();
        Check(cuda.DeviceSynchronize());
        launch();
        Check(cuda.DeviceSynchronize());
        Verify(workload, exact);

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

    void Launch(Baseline baseline)
    {
        long* values = stackalloc long[baseline.Arguments.Length];
        void** pointers = stackalloc void*[baseline.Arguments.Length];
        for (int i = 0; i < baseline.Arguments.Length; i++)
        {
            values[i] = baseline.Arguments[i] switch
            {
                IBuffer buffer => buffer.DevicePointer,
                float real => BitConverter.SingleToInt32Bits(real),
                var integer => (int)integer,
            };
            pointers[i] = values + i;
        }
        Geometry g = baseline.Geometry;
        Check(baseline_launch(baseline.Kernel, g.GridX, g.GridY, g.BlockX, g.BlockY, g.SharedBytes, pointers, stream));
    }

    [DllImport("baselines")]
    static extern cudaError_t baseline_launch(
        string name, int gridX, int gridY, int blockX, int blockY, int sharedBytes, void** arguments, cudaStream_t stream);
}
