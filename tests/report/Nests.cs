// One kernel for each thing that --report can say of a loop nest.
using System;
using System.Threading.Tasks;
using Hybridizer.Runtime.CUDAImports;

public static class Kernels
{
    [EntryPoint]
    public static void Product(float[] a, float[] b, float[] c, int rows, int inner, int cols) => Parallel.For(0, rows, i =>
    {
        for (int j = 0; j < cols; j++)
        {
            float sum = 0;
            for (int k = 0; k < inner; k++) sum += a[i * inner + k] * b[k * cols + j];
            c[i * cols + j] = sum;
        }
    });

    [EntryPoint]
    public static void Softmax(float[] logits, float[] odds, int rows, int cols) => Parallel.For(0, rows, r =>
    {
        float max = float.NegativeInfinity, sum = 0;
        for (int c = 0; c < cols; c++) max = MathF.Max(max, logits[r * cols + c]);
        for (int c = 0; c < cols; c++) sum += odds[r * cols + c] = MathF.Exp(logits[r * cols + c] - max);
        for (int c = 0; c < cols; c++) odds[r * cols + c] /= sum;
    });

    [EntryPoint, FloatMode(FloatMode.Reassociate)]
    public static void Sparse(int[] starts, int[] columns, float[] values, float[] x, float[] y) => Parallel.For(0, y.Length, row =>
    {
        float sum = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++) sum += values[k] * x[columns[k]];
        y[row] = sum;
    });

    [EntryPoint]
    public static void Blur(float[] image, float[] result, int width, int height, int radius) => Parallel.For(0, height, y =>
    {
        for (int x = radius; x < width - radius; x++)
        {
            float sum = 0;
            for (int dx = -radius; dx <= radius; dx++) sum += image[y * width + x + dx];
            result[y * width + x] = sum;
        }
    });

    [EntryPoint]
    public static void Transpose(float[,] from, float[,] to) => Parallel.For(0, from.GetLength(0), r =>
    {
        for (int c = 0; c < from.GetLength(1); c++) to[c, r] = from[r, c];
    });

    [EntryPoint]
    public static void Triangle(int[] cells, int n) => Parallel.For(0, n, i =>
    {
        for (int j = 0; j <= i; j++) cells[i * n + j] = j;
    });

    [EntryPoint]
    public static void Paths(double[] payoffs, int steps) => Parallel.For(0, payoffs.Length, path =>
    {
        double price = path, total = 0;
        for (int t = 0; t < steps; t++) total += price *= 1.01;
        payoffs[path] = total;
    });

    [EntryPoint]
    public static void Serial(int[] a, int[] slots, int[] found, int n) => Parallel.For(0, found.Length, row =>
    {
        for (int i = 1; i < n; i++)
            a[row * n + i] += a[row * n + i - 1];
        for (int i = 0; i < n; i++) a[slots[i]] = i;
        for (int i = 0; i < n; i++)
            if (a[i] == row) break;
            else found[row] = i;
        for (int left = row; left > 0; left /= 2) found[row] += left;
        for (int i = 0; i < 3; i++) a[3 * row + i] = 0;
        Clear(a, n);
    });

    [HybNoInline]
    static void Clear(int[] values, int count)
    {
        for (int i = 0; i < count; i++) values[i] = 0;
    }

    [EntryPoint]
    public static void Steps(float[] u, float[] next, int n, int steps)
    {
        for (int step = 0; step < steps; step++)
        {
            Parallel.For(1, n - 1, y =>
            {
                for (int x = 1; x < n - 1; x++) next[y * n + x] = u[y * n + x - 1] + u[y * n + x + n];
            });
            (u, next) = (next, u);
        }
        for (int i = 0; i < n; i++) u[0] += next[i];
    }

    [EntryPoint]
    public static void ByThread(float[] values)
    {
        for (int i = threadIdx.x + blockIdx.x * blockDim.x; i < values.Length; i += blockDim.x * gridDim.x) values[i] *= 2;
    }

    // The sums of the threads would meet in another order on each run, which only fast math allows.
    [EntryPoint, FloatMode(FloatMode.Reassociate)]
    public static void ReassociatedAtomics(float[] terms, float[] total) =>
        Parallel.For(0, terms.Length, i => AtomicExpr.apply(ref total[0], terms[i], (a, b) => a + b));

    [EntryPoint, FloatMode(FloatMode.FastMath)]
    public static void FastAtomics(float[] terms, float[] total) =>
        Parallel.For(0, terms.Length, i => AtomicExpr.apply(ref total[0], terms[i], (a, b) => a + b));

    [EntryPoint]
    public static void Plain(float[] x, float[] y, int[] counts, int steps)
    {
        Array.Copy(x, y, x.Length);
        for (int step = 0; step < steps; step++)
        {
            float sum = 0;
            for (int i = 0; i < x.Length; i++) sum += x[i] * y[i];
            for (int i = 0; i < x.Length; i++) y[i] += x[i] / sum;
        }
        int most = 0;
        foreach (int count in counts) most = Math.Max(most, count);
        for (int i = 0; i < 8; i++) counts[i] = most;
    }
}
