// A Jacobi step with `double[,]` fields that it swaps, and a residual that it merges under a lock.
namespace Examples;

public class Plate
{
    double[,] now, next;
    public double[,] Temperature => now;

    public Plate(int rows, int columns)
    {
        now = new double[rows, columns];
        for (int x = 0; x < columns; x++) now[0, x] = 100;
        next = (double[,])now.Clone();
    }

    public double Step()
    {
        int rows = now.GetLength(0), columns = now.GetLength(1);
        double residual = 0;
        object gate = new();
        Parallel.For(1, rows - 1, () => 0.0, (y, _, worst) =>
        {
            for (int x = 1; x < columns - 1; x++)
            {
                next[y, x] = 0.25 * (now[y - 1, x] + now[y + 1, x] + now[y, x - 1] + now[y, x + 1]);
                worst = Math.Max(worst, Math.Abs(next[y, x] - now[y, x]));
            }
            return worst;
        }, worst => { lock (gate) residual = Math.Max(residual, worst); });
        (now, next) = (next, now);
        return residual;
    }
}
