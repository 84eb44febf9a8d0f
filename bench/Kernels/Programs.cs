using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>Entry points that have several loops, or whose data stays on the host. Nothing here may be tuned for the GPU.</summary>
public partial class Kernels
{
    [EntryPoint]
    public static void Jacobi(float[] u, float[] next, float[] source, int n, int steps)
    {
        for (int step = 0; step < steps; step++)
        {
            Parallel2D.For(1, n - 1, 1, n - 1, (x, y) =>
            {
                int i = y * n + x;
                next[i] = 0.25f * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + source[i]);
            });
            (u, next) = (next, u);
        }
    }

    /// <summary>Each cell's distance from a corner. The loop ends when the device's data says so.</summary>
    [EntryPoint]
    public static void Flood(int[] distance, int[] next, int n)
    {
        Parallel.For(0, n * n, i => distance[i] = next[i] = i == n + 1 ? 0 : n * n);
        bool changed;
        do
        {
            changed = false;
            Parallel2D.For(1, n - 1, 1, n - 1, (x, y) =>
            {
                int i = y * n + x;
                int nearest = Math.Min(Math.Min(distance[i - 1], distance[i + 1]), Math.Min(distance[i - n], distance[i + n]));
                next[i] = Math.Min(distance[i], nearest + 1);
                if (next[i] != distance[i]) changed = true;
            });
            (distance, next) = (next, distance);
        }
        while (changed);
    }

    [EntryPoint]
    public static void ConjugateGradient(double[] x, double[] b, double[] r, double[] p, double[] ap, int side, int iterations)
    {
        int n = side * side;
        Parallel.For(0, n, i => { x[i] = 0; r[i] = b[i]; p[i] = b[i]; });
        double rr = Dot(r, r);
        for (int iteration = 0; iteration < iterations; iteration++)
        {
            Parallel.For(0, n, i =>
            {
                double sum = 4 * p[i];
                if (i % side > 0) sum -= p[i - 1];
                if (i % side < side - 1) sum -= p[i + 1];
                if (i >= side) sum -= p[i - side];
                if (i < n - side) sum -= p[i + side];
                ap[i] = sum;
            });
            double alpha = rr / Dot(p, ap);
            Parallel.For(0, n, i => { x[i] += alpha * p[i]; r[i] -= alpha * ap[i]; });
            double rrNew = Dot(r, r), beta = rrNew / rr;
            Parallel.For(0, n, i => p[i] = r[i] + beta * p[i]);
            rr = rrNew;
        }
    }

    static double Dot(double[] a, double[] b)
    {
        double sum = 0;
        for (int i = 0; i < a.Length; i++) sum += a[i] * b[i];
        return sum;
    }

    [EntryPoint]
    public static void Chain(float[] input, float[] output, float gain, float bias)
    {
        var temp = new float[input.Length];
        Parallel.For(0, input.Length, i => temp[i] = input[i] * gain + bias);
        Parallel.For(0, input.Length, i => temp[i] = temp[i] > 0 ? temp[i] : 0.01f * temp[i]);
        Parallel.For(0, input.Length, i => output[i] = temp[i] * temp[i] + input[i]);
    }

    [EntryPoint]
    public static void NormalizeRows(float[][] vectors)
    {
        Parallel.For(0, vectors.Length, i =>
        {
            float[] v = vectors[i];
            float sum = 0;
            foreach (float value in v) sum += value * value;
            float norm = MathF.Sqrt(sum);
            for (int j = 0; j < v.Length; j++) v[j] /= norm;
        });
    }

    [EntryPoint]
    public static void Blend(float[] a, float[] b, float[] result, float t)
    {
        Parallel.For(0, result.Length, i => result[i] = a[i] + t * (b[i] - a[i]));
    }
}
