using Hybridizer.Runtime.CUDAImports;

namespace Bench;

public sealed class Matrix(float[] values, int rows, int columns)
{
    public int Rows { get; } = rows;

    public int Columns { get; } = columns;

    public float this[int row, int column]
    {
        get => values[row * Columns + column];
        set => values[row * Columns + column] = value;
    }
}

readonly record struct SparseMatrix(int[] RowStart, int[] Columns, float[] Values)
{
    public float RowTimes(int row, float[] vector)
    {
        int at = RowStart[row], end = RowStart[row + 1];
        float total = 0;
        while (at != end)
        {
            total += Values[at] * vector[Columns[at]];
            at++;
        }
        return total;
    }
}

sealed class Market(double spot, double rate, double volatility, int steps)
{
    readonly double drift = (rate - 0.5 * volatility * volatility) * (1.0 / steps), shock = volatility * Math.Sqrt(1.0 / steps);

    public double AveragePrice(ref XorShift random)
    {
        var (price, total) = (spot, 0.0);
        for (int left = steps; left > 0; left--) total += price *= Math.Exp(drift + shock * random.NextGaussian());
        return total / steps;
    }
}

/// <summary>The nests of Nests.cs as other programmers would write them. Each gives the same bits as its first spelling.</summary>
public partial class Kernels
{
    [EntryPoint]
    public static void MatMulByRows(float[] a, float[] b, float[] c, int rows, int inner, int cols)
    {
        Parallel.For(0, rows, i =>
        {
            int target = i * cols;
            for (int j = 0; j < cols; j++) c[target + j] = 0;
            for (int k = 0, source = 0; k < inner; k++, source += cols)
            {
                float scale = a[i * inner + k];
                for (int j = 0; j < cols; j++) c[target + j] += scale * b[source + j];
            }
        });
    }

    [EntryPoint]
    public static void MatMulByClass(Matrix a, Matrix b, Matrix c)
    {
        Parallel.For(0, a.Rows, i =>
        {
            for (int j = 0; j < b.Columns; j++)
            {
                c[i, j] = 0;
                for (int k = 0; k < a.Columns; k++) c[i, j] += a[i, k] * b[k, j];
            }
        });
    }

    [EntryPoint]
    public static void MatMulGridNested(float[,] a, float[,] b, float[,] c)
    {
        int rows = a.GetLength(0), columns = b.GetLength(1);
        Parallel.For(0, columns, j => Parallel.For(0, rows, i => c[i, j] = RowTimesColumn(a, i, b, j)));
    }

    static float RowTimesColumn(float[,] left, int row, float[,] right, int column)
    {
        float total = 0;
        for (int k = 0; k <= right.GetUpperBound(0); k++) total += left[row, k] * right[k, column];
        return total;
    }

    [EntryPoint]
    public static void AssignClustersBySpan(float[] points, float[] centroids, int[] labels, int dims)
    {
        Parallel.For(0, labels.Length, p => labels[p] = Nearest(points.AsSpan(p * dims, dims), centroids));
    }

    static int Nearest(ReadOnlySpan<float> point, float[] centroids)
    {
        (int Index, float Distance) best = (-1, float.PositiveInfinity);
        for (int c = 0; c < centroids.Length / point.Length; c++)
        {
            float distance = SquaredDistance(point, centroids.AsSpan(c * point.Length, point.Length));
            if (distance >= best.Distance) continue;
            best = (c, distance);
        }
        return best.Index;
    }

    static float SquaredDistance(ReadOnlySpan<float> a, ReadOnlySpan<float> b)
    {
        float total = 0;
        for (int i = 0; i < a.Length; i++) total += (a[i] - b[i]) * (a[i] - b[i]);
        return total;
    }

    [EntryPoint]
    public static void ConvolveByPixel(float[] image, float[] filter, float[] result, int width, int height, int radius)
    {
        float Pixel(int x, int y) => image[Math.Max(0, Math.Min(y, height - 1)) * width + Math.Max(0, Math.Min(x, width - 1))];
        Parallel.For(0, width * height, pixel =>
        {
            int x = pixel % width, y = pixel / width, tap = 0;
            float total = 0;
            for (int row = y - radius; row <= y + radius; row++)
                for (int column = x - radius; column <= x + radius; column++)
                    total += Pixel(column, row) * filter[tap++];
            result[pixel] = total;
        });
    }

    [EntryPoint]
    public static void MatVecByForeach(float[] matrix, float[] x, float[] y)
    {
        Parallel.For(0, y.Length, r =>
        {
            int at = r * x.Length;
            y[r] = 0;
            foreach (float weight in x) y[r] += matrix[at++] * weight;
        });
    }

    [EntryPoint]
    public static void SoftmaxBySpan(float[] logits, float[] probabilities, int cols)
    {
        Parallel.For(0, logits.Length / cols, r => SoftmaxOf(logits.AsSpan(r * cols, cols), probabilities.AsSpan(r * cols, cols)));
    }

    static void SoftmaxOf(ReadOnlySpan<float> input, Span<float> output)
    {
        float largest = input[0], total = 0;
        foreach (float value in input)
        {
            if (value > largest) largest = value;
        }
        for (int i = 0; i < input.Length; i++) total += output[i] = MathF.Exp(input[i] - largest);
        foreach (ref float value in output) value /= total;
    }

    [EntryPoint]
    public static void SparseMatVecByStruct(int[] rowStart, int[] columns, float[] values, float[] x, float[] y)
    {
        var matrix = new SparseMatrix(rowStart, columns, values);
        Parallel.For(0, rowStart.Length - 1, row => y[row] = matrix.RowTimes(row, x));
    }

    [EntryPoint]
    public static void SobelBySpan(byte[] source, byte[] edges, int width, int height)
    {
        Parallel.For(0, height - 2, top =>
        {
            ReadOnlySpan<byte> above = source.AsSpan(top * width, width);
            ReadOnlySpan<byte> middle = source.AsSpan((top + 1) * width, width);
            ReadOnlySpan<byte> below = source.AsSpan((top + 2) * width, width);
            Span<byte> output = edges.AsSpan((top + 1) * width, width);
            for (int x = 1; x + 1 < output.Length; x++)
            {
                int gx = above[x + 1] - above[x - 1] + 2 * (middle[x + 1] - middle[x - 1]) + below[x + 1] - below[x - 1];
                int gy = below[x - 1] - above[x - 1] + 2 * (below[x] - above[x]) + below[x + 1] - above[x + 1];
                int magnitude = (int)Math.Sqrt(gx * gx + gy * gy);
                output[x] = magnitude > 255 ? (byte)255 : (byte)magnitude;
            }
        });
    }

    [EntryPoint]
    public static void DiffuseNested(float[] u, float[] next, int n, float alpha)
    {
        int Index(int x, int y, int z) => x + n * (y + n * z);
        Parallel.For(1, n - 1, x => Parallel.For(1, n - 1, y =>
        {
            for (int z = 1; z <= n - 2; z++)
            {
                float centre = u[Index(x, y, z)];
                float around = u[Index(x - 1, y, z)] + u[Index(x + 1, y, z)];
                around += u[Index(x, y - 1, z)];
                around += u[Index(x, y + 1, z)];
                around += u[Index(x, y, z - 1)];
                around += u[Index(x, y, z + 1)];
                next[Index(x, y, z)] = centre + alpha * (around - 6 * centre);
            }
        }));
    }

    [EntryPoint]
    public static void AsianOptionByClass(double[] payoffs, int steps, double spot, double strike, double rate, double volatility)
    {
        var market = new Market(spot, rate, volatility, steps);
        Parallel.For(0L, payoffs.LongLength, path =>
        {
            var random = new XorShift((ulong)path);
            double gain = market.AveragePrice(ref random) - strike;
            payoffs[path] = gain > 0 ? gain : 0;
        });
    }
}
