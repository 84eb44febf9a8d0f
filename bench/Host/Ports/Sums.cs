// The two usual ways to sum in parallel.
namespace Bench.Ports;

public static class Sums
{
    public static float ThreadLocal(float[] items)
    {
        float total = 0;
        object gate = new();
        Parallel.For(0, items.Length, () => 0f, (i, _, sum) => sum + items[i], sum =>
        {
            lock (gate) total += sum;
        });
        return total;
    }

    public static float Plinq(float[] items) => items.AsParallel().Sum();
}
