// Prices an option and two of its sensitivities, with a `Random` for each path and thread-local sums.
namespace Examples;

public record Market(double Spot, double Rate, double Vol, double Years);
public record Quote(double Price, double StdErr, double Delta, double Vega);
public interface IPayoff { double Pay(double[] path); }
public record European(double Strike) : IPayoff { public double Pay(double[] path) => Math.Max(path[^1] - Strike, 0); }
public record Asian(double Strike) : IPayoff { public double Pay(double[] path) => Math.Max(path.Average() - Strike, 0); }
public record UpAndOut(double Barrier, IPayoff Inner) : IPayoff
{
    public double Pay(double[] path) => path.Any(s => s >= Barrier) ? 0 : Inner.Pay(path);
}

public class Pricer
{
    public static Quote Price(IPayoff payoff, Market market, int paths, int steps, int seed)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(paths);
        double sum = 0, squares = 0, spotUp = 0, volUp = 0;
        object gate = new();
        Parallel.For(0, paths, () => (Sum: 0.0, Squares: 0.0, SpotUp: 0.0, VolUp: 0.0), (p, _, local) =>
        {
            var random = new Random(seed + p);
            var z = new double[steps];
            for (int t = 0; t < steps; t++) z[t] = Normal(random);
            double value = payoff.Pay(Path(market, z));
            return (local.Sum + value, local.Squares + value * value,
                local.SpotUp + payoff.Pay(Path(market with { Spot = market.Spot * 1.01 }, z)),
                local.VolUp + payoff.Pay(Path(market with { Vol = market.Vol + 0.01 }, z)));
        }, local => { lock (gate) { sum += local.Sum; squares += local.Squares; spotUp += local.SpotUp; volUp += local.VolUp; } });
        double discount = Math.Exp(-market.Rate * market.Years), mean = sum / paths;
        return new Quote(discount * mean, discount * Math.Sqrt((squares / paths - mean * mean) / paths),
            discount * (spotUp - sum) / paths / (0.01 * market.Spot), discount * (volUp - sum) / paths / 0.01);
    }

    static double Normal(Random random) => Math.Sqrt(-2 * Math.Log(1 - random.NextDouble())) * Math.Cos(2 * Math.PI * random.NextDouble());

    static double[] Path(Market m, double[] z)
    {
        double dt = m.Years / z.Length, drift = (m.Rate - m.Vol * m.Vol / 2) * dt, shock = m.Vol * Math.Sqrt(dt), s = m.Spot;
        var path = new double[z.Length];
        for (int t = 0; t < z.Length; t++) path[t] = s *= Math.Exp(drift + shock * z[t]);
        return path;
    }
}
