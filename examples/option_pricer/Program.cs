// Prices three options by Monte Carlo: hybridizer run examples/option_pricer/*.cs [-- PATHS]
// Pricer.cs was written for the CPU, and knows nothing of the GPU.
using System.Diagnostics;
using Examples;
using Hybridizer.Runtime.CUDAImports;

int paths = args.Length > 0 ? int.Parse(args[0]) : 100_000;
var market = new Market(Spot: 100, Rate: 0.03, Vol: 0.2, Years: 1);
HybRunner gpu = HybRunner.Auto();
bool agree = true;

foreach (IPayoff payoff in (IPayoff[])[new European(100), new Asian(100), new UpAndOut(130, new European(100))])
{
    var watch = Stopwatch.StartNew();
    Quote quote = gpu.Run(() => Pricer.Price(payoff, market, paths, steps: 64, seed: 1));
    TimeSpan ours = watch.Elapsed;

    // Each path has .NET's own random numbers. Exp, Log and the order of the sums differ in the last bits.
    watch.Restart();
    Quote expected = Pricer.Price(payoff, market, paths, steps: 64, seed: 1);
    agree &= Math.Abs(quote.Price - expected.Price) + Math.Abs(quote.Delta - expected.Delta) < 1e-9;

    Console.WriteLine($"{payoff.GetType().Name}: {quote.Price:F4} +- {quote.StdErr:F4}, delta {quote.Delta:F4}, vega {quote.Vega:F2}");
    Console.WriteLine($"    {ours.TotalMilliseconds:F0} ms, against {watch.Elapsed.TotalMilliseconds:F0} ms in .NET");
}
Console.WriteLine(agree ? "PASS" : "FAIL");
return agree ? 0 : 1;
