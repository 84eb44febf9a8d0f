using Hybridizer.Runtime.CUDAImports;

namespace Bench;

public struct XorShift(ulong seed)
{
    ulong state = seed * 0x9E3779B97F4A7C15 + 1;

    public double NextDouble()
    {
        state ^= state >> 12;
        state ^= state << 25;
        state ^= state >> 27;
        return ((state * 0x2545F4914F6CDD1D >> 11) + 0.5) / (1L << 53);
    }

    public double NextGaussian() => Math.Sqrt(-2 * Math.Log(NextDouble())) * Math.Cos(2 * Math.PI * NextDouble());
}

/// <summary>Loop nests as they are written for .NET's <c>Parallel.For</c>. Nothing here may be tuned for the GPU.</summary>
public partial class Kernels
{
    [EntryPoint]
    public static void MatMul(float[] a, float[] b, float[] c, int rows, int inner, int cols)
    {
        Parallel.For(0, rows, i =>
        {
            for (int j = 0; j < cols; j++)
            {
                float sum = 0;
                for (int k = 0; k < inner; k++)
                    sum += a[i * inner + k] * b[k * cols + j];
                c[i * cols + j] = sum;
            }
        });
    }

    [EntryPoint]
    public static void MatMulGrid(float[,] a, float[,] b, float[,] c)
    {
        Parallel2D.For(0, c.GetLength(0), 0, c.GetLength(1), (col, row) =>
        {
            float sum = 0;
            for (int k = 0; k < a.GetLength(1); k++)
                sum += a[row, k] * b[k, col];
            c[row, col] = sum;
        });
    }

    [EntryPoint]
    public static void AssignClusters(float[] points, float[] centroids, int[] labels, int count, int clusters, int dims)
    {
        Parallel.For(0, count, p =>
        {
            float bestDistance = float.MaxValue;
            int best = 0;
            for (int c = 0; c < clusters; c++)
            {
                float distance = 0;
                for (int d = 0; d < dims; d++)
                {
                    float diff = points[p * dims + d] - centroids[c * dims + d];
                    distance += diff * diff;
                }
                if (distance < bestDistance)
                {
                    bestDistance = distance;
                    best = c;
                }
            }
            labels[p] = best;
        });
    }

    [EntryPoint]
    public static void Convolve(float[] image, float[] filter, float[] result, int width, int height, int radius)
    {
        int size = 2 * radius + 1;
        Parallel.For(0, height, y =>
        {
            for (int x = 0; x < width; x++)
            {
                float sum = 0;
                for (int fy = -radius; fy <= radius; fy++)
                {
                    for (int fx = -radius; fx <= radius; fx++)
                    {
                        int sy = Math.Clamp(y + fy, 0, height - 1), sx = Math.Clamp(x + fx, 0, width - 1);
                        sum += image[sy * width + sx] * filter[(fy + radius) * size + fx + radius];
                    }
                }
                result[y * width + x] = sum;
            }
        });
    }

    [EntryPoint]
    public static void MatVec(float[] matrix, float[] x, float[] y, int rows, int cols)
    {
        Parallel.For(0, rows, r =>
        {
            float sum = 0;
            for (int c = 0; c < cols; c++)
                sum += matrix[r * cols + c] * x[c];
            y[r] = sum;
        });
    }

    [EntryPoint]
    public static void Softmax(float[] logits, float[] probabilities, int rows, int cols)
    {
        Parallel.For(0, rows, r =>
        {
            int offset = r * cols;
            float max = float.NegativeInfinity;
            for (int c = 0; c < cols; c++)
                max = MathF.Max(max, logits[offset + c]);
            float sum = 0;
            for (int c = 0; c < cols; c++)
            {
                float e = MathF.Exp(logits[offset + c] - max);
                probabilities[offset + c] = e;
                sum += e;
            }
            for (int c = 0; c < cols; c++)
                probabilities[offset + c] /= sum;
        });
    }

    [EntryPoint]
    public static void SparseMatVec(int[] rowStart, int[] columns, float[] values, float[] x, float[] y)
    {
        Parallel.For(0, y.Length, row =>
        {
            float sum = 0;
            for (int k = rowStart[row]; k < rowStart[row + 1]; k++)
                sum += values[k] * x[columns[k]];
            y[row] = sum;
        });
    }

    [EntryPoint]
    public static void SobelRows(byte[] source, byte[] edges, int width, int height)
    {
        Parallel.For(1, height - 1, y =>
        {
            for (int x = 1; x < width - 1; x++)
            {
                int i = y * width + x;
                int gx = source[i - width + 1] + 2 * source[i + 1] + source[i + width + 1]
                       - source[i - width - 1] - 2 * source[i - 1] - source[i + width - 1];
                int gy = source[i + width - 1] + 2 * source[i + width] + source[i + width + 1]
                       - source[i - width - 1] - 2 * source[i - width] - source[i - width + 1];
                edges[i] = (byte)Math.Min(255, (int)Math.Sqrt(gx * gx + gy * gy));
            }
        });
    }

    [EntryPoint]
    public static void Diffuse(float[] u, float[] next, int n, float alpha)
    {
        Parallel.For(1, n - 1, z =>
        {
            for (int y = 1; y < n - 1; y++)
            {
                for (int x = 1; x < n - 1; x++)
                {
                    int i = (z * n + y) * n + x;
                    next[i] = u[i] + alpha * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n] - 6 * u[i]);
                }
            }
        });
    }

    [EntryPoint]
    public static void AsianOption(double[] payoffs, int steps, double spot, double strike, double rate, double volatility)
    {
        double dt = 1.0 / steps, drift = (rate - 0.5 * volatility * volatility) * dt, shock = volatility * Math.Sqrt(dt);
        Parallel.For(0, payoffs.Length, path =>
        {
            var random = new XorShift((ulong)path);
            double price = spot, total = 0;
            for (int t = 0; t < steps; t++)
            {
                price *= Math.Exp(drift + shock * random.NextGaussian());
                total += price;
            }
            payoffs[path] = Math.Max(total / steps - strike, 0);
        });
    }
}
