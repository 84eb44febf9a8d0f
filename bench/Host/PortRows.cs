using System.Runtime.InteropServices;
using Bench.Ports;
using Examples;
using Hybridizer.Runtime.CUDAImports;
using static Bench.Table;

namespace Bench;

/// <summary>Times programs that were written for the CPU, transfers included, against .NET's own run of them on all cores.</summary>
static class PortRows
{
    public static void Measure(HybRunner gpu)
    {
        Heading("milliseconds for a whole call (ratio: times as fast)", "GPU", ".NET");
        Price(gpu);
        Segment(gpu);
        Heat(gpu);
        Classify(gpu);
        Query(gpu);
        Heading("sum of 64 Mi kept floats, with the wait: microseconds", "CUB");
        Sum(gpu);
    }

    [DllImport("baselines")]
    static extern cudaError_t baseline_sum(IntPtr items, int n, out float sum);

    static void Price(HybRunner gpu)
    {
        var market = new Market(100, 0.03, 0.2, 1);
        int paths = 1_000_000, steps = 64;
        foreach (IPayoff payoff in (IPayoff[])[new Asian(100), new UpAndOut(130, new European(100))])
        {
            Compare($"monte_carlo_pricer: {payoff.GetType().Name}, 1M paths", 25,
                () => Pricer.Price(payoff, market, paths, steps, 1), () => gpu.Run(() => Pricer.Price(payoff, market, paths, steps, 1)),
                (want, got) => Math.Abs(want.Price - got.Price) + Math.Abs(want.Delta - got.Delta) + Math.Abs(want.Vega - got.Vega) < 1e-8);
        }
    }

    static void Segment(HybRunner gpu)
    {
        var image = new Image(3840, 2160);
        new Random(1).NextBytes(image.Pixels.Span);
        Compare("image_pipeline: 3840 x 2160", 20,
            () => Pipeline.Segment(image, 170), () => gpu.Run(() => Pipeline.Segment(image, 170)), Enumerable.SequenceEqual);
    }

    static void Heat(HybRunner gpu)
    {
        const int Steps = 200;
        Examples.Plate here = new(2048, 2048), there = new(2048, 2048);
        double OnGpu()
        {
            using (gpu.Keep(there)) return Enumerable.Range(0, Steps).Sum(_ => gpu.Run(there.Step));
        }
        Compare("heat_solver: 2048 x 2048, 200 steps, under Keep", 12, () => Enumerable.Range(0, Steps).Sum(_ => here.Step()), OnGpu,
            (want, got) => want == got && here.Temperature.Cast<double>().SequenceEqual(there.Temperature.Cast<double>()));
    }

    static void Classify(HybRunner gpu)
    {
        var random = new Random(1);
        float[][] Noise(int rows, int length, float scale) =>
            [.. Enumerable.Range(0, rows).Select(_ => Enumerable.Range(0, length).Select(_ => (random.NextSingle() - 0.5f) * scale).ToArray())];
        Layer Dense(int from, int to, Func<float, float> activation) => new(Noise(to, from, 0.15f), Noise(1, to, 0.1f)[0], activation);
        var network = new Network([Dense(768, 1024, v => MathF.Max(v, 0)), Dense(1024, 1024, MathF.Tanh), Dense(1024, 96, v => v)]);
        float[][] batch = Noise(8192, 768, 2);
        // Tanh and Exp differ in their last bits, so two classes that are almost level may change places.
        Compare("mlp_inference: 768-1024-1024-96, batch of 8,192", 5, () => network.Classify(batch, 5), () => gpu.Run(() => network.Classify(batch, 5)),
            (want, got) => want.SelectMany(best => best).Zip(got.SelectMany(best => best))
                .Count(pair => Math.Abs(pair.First.Probability - pair.Second.Probability) < 1e-4) == 5 * batch.Length);
    }

    static void Query(HybRunner gpu)
    {
        var random = new Random(1);
        string[] regions = ["north", "south", "east", "west"];
        List<Sale> sales = [.. Enumerable.Range(0, 3_000_000).Select(_ => new Sale(new DateTime(2022, 1, 1).AddDays(random.Next(1000)),
            regions[random.Next(4)], random.Next(500), random.Next(1, 10), random.Next(100, 10_000) / 100m))];
        Compare("sales_query: a list of 3M records", 1,
            () => Reports.BestSellers(sales, 2023, 20), () => gpu.Run(() => Reports.BestSellers(sales, 2023, 20)), Enumerable.SequenceEqual);
        SaleValue[] values = [.. sales.Select(sale => new SaleValue(sale.When, sale.Region, sale.Product, sale.Quantity, sale.Price))];
        sales = [];
        Compare("sales_query: an array of 3M structs", 10,
            () => Reports.BestSellers(values, 2023, 20), () => gpu.Run(() => Reports.BestSellers(values, 2023, 20)), Enumerable.SequenceEqual);
    }

    static void Sum(HybRunner gpu)
    {
        // So few are 1 that no order of adding rounds.
        var random = new Random(1);
        float[] items = [.. Enumerable.Range(0, 64 << 20).Select(_ => random.Next(8) == 0 ? 1f : 0)];
        using var resident = new FloatResidentArray(items);
        resident.RefreshDevice();
        IntPtr onDevice = resident.DevicePointer;
        float want = 0, got = 0;
        void Cub() => cuda.ERROR_CHECK(baseline_sum(onDevice, items.Length, out want));
        void AgainstCub(string name, Action ours) =>
            Row(name, 1.15, 101, () => 1000 * Milliseconds(Cub), () => 1000 * Milliseconds(ours), () => got == want && want > 0);
        using (gpu.Keep(items))
        {
            AgainstCub("thread-local Parallel.For", () => got = gpu.Run(() => Sums.ThreadLocal(items)));
            AgainstCub("PLINQ", () => got = gpu.Run(() => Sums.Plinq(items)));
        }
    }

    static void Compare<T>(string name, double target, Func<T> onDotnet, Func<T> onGpu, Func<T, T, bool> areAlike)
    {
        T want = default!, got = default!;
        static double Time(Action work)
        {
            GC.Collect();
            return Milliseconds(work);
        }
        Row(name, target, 3, () => Time(() => got = onGpu()), () => Time(() => want = onDotnet()), () => areAlike(want, got));
    }
}
