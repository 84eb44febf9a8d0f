using System.Diagnostics;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>Times the CPU flavor against the same methods run by .NET. Kernels that read thread indices run once, with no rival.</summary>
sealed class Cpu : Report
{
    // The first runs share the cores with the thread pool that has just made or checked the data.
    const int Repeats = 21;

    readonly List<(Kind Kind, double Ratio)> ratios = [];

    public override int Multiprocessors => Environment.ProcessorCount;

    public override string Machine => $"CPU flavor, {Multiprocessors} cores";

    public override string Heading(Suite suite) => Line("median ms", ".NET", "OMP", "OMP/.NET");

    public override void Measure(Workload workload)
    {
        foreach (Row row in workload.Rows())
        {
            bool timed = row.Geometry is null;
            double omp = Generated(row, "cpu", folder =>
                Time(workload, row, Wrap(HybRunner.OMP($"{folder}/libBench_OMP.so"), row), timed ? Repeats : 1));
            double managed = timed ? Attempt($"{row.Name}, .NET", () => Time(workload, row, new Managed(), Repeats)) : 0;
            if (timed && row.Kind != Kind.Abstraction) ratios.Add((row.Kind, omp / managed));
            Console.WriteLine(timed ? Line(row.Name, Ms(managed), Ms(omp), Ratio(omp / managed)) : Line(row.Name, "", Ms(omp)));
        }
    }

    public override void Summarise()
    {
        Summarise("OMP / .NET", ratios.Where(row => Kind.Flat.HasFlag(row.Kind)).Select(row => row.Ratio));
        foreach (var kind in ratios.Where(row => !Kind.Flat.HasFlag(row.Kind)).GroupBy(row => row.Kind, row => row.Ratio))
        {
            Summarise($"OMP / .NET, {Describe(kind.Key)}", kind);
        }
    }

    static double Time(Workload workload, Row row, object kernels, int count) => Median(count, i =>
    {
        workload.Reset();
        long start = Stopwatch.GetTimestamp();
        row.Launch(kernels);
        double ms = Stopwatch.GetElapsedTime(start).TotalMilliseconds;
        if (i == 0) Verify(workload, exact: true);
        return ms;
    });
}
