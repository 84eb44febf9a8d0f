using System.Numerics;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>Nests with other shapes and element types than those of Nests.cs. Nothing here may be tuned for the GPU.</summary>
public partial class Kernels
{
    [EntryPoint]
    public static void MatMulBatch(float[] a, float[] b, float[] c, int count, int n)
    {
        Parallel.For(0, count, m =>
        {
            int first = m * n * n;
            for (int i = 0; i < n; i++)
            {
                for (int j = 0; j < n; j++)
                {
                    float sum = 0;
                    for (int k = 0; k < n; k++) sum += a[first + i * n + k] * b[first + k * n + j];
                    c[first + i * n + j] = sum;
                }
            }
        });
    }

    [EntryPoint]
    public static void MatMulTransposed(double[] a, double[] b, double[] c, int rows, int inner, int cols)
    {
        Parallel.For(0, rows, i =>
        {
            for (int j = 0; j < cols; j++)
            {
                double sum = 0;
                for (int k = 0; k < inner; k++) sum += a[i * inner + k] * b[j * inner + k];
                c[i * cols + j] = sum;
            }
        });
    }

    [EntryPoint]
    public static void Forces(Body[] bodies, Vector3[] forces, float softening)
    {
        Parallel.For(0, bodies.Length, i =>
        {
            Body self = bodies[i];
            float x = 0, y = 0, z = 0;
            foreach (Body other in bodies)
            {
                float dx = other.X - self.X, dy = other.Y - self.Y, dz = other.Z - self.Z;
                float square = dx * dx + dy * dy + dz * dz + softening;
                float pull = other.Mass / (square * MathF.Sqrt(square));
                x += dx * pull;
                y += dy * pull;
                z += dz * pull;
            }
            forces[i] = new Vector3(x, y, z) * self.Mass;
        });
    }

    [EntryPoint]
    public static void ColumnSums(float[] matrix, float[] sums, int rows, int cols)
    {
        Parallel.For(0, cols, c =>
        {
            float sum = 0;
            for (int r = 0; r < rows; r++) sum += matrix[r * cols + c];
            sums[c] = sum;
        });
    }

    [EntryPoint]
    public static void RowArgMax(int[] scores, int[] winners, int rows, int cols)
    {
        Parallel.For(0, rows, r =>
        {
            int best = 0, highest = int.MinValue;
            for (int c = 0; c < cols; c++)
            {
                int score = scores[r * cols + c];
                if (score > highest) (best, highest) = (c, score);
            }
            winners[r] = best;
        });
    }

    [EntryPoint]
    public static void Transpose(float[] source, float[] target, int rows, int cols)
    {
        Parallel.For(0, rows, r =>
        {
            for (int c = 0; c < cols; c++) target[c * rows + r] = source[r * cols + c];
        });
    }

    [EntryPoint]
    public static void BlurRgb(byte[] source, byte[] target, int width, int height)
    {
        Parallel.For(0, height, y =>
        {
            for (int x = 0; x < width; x++)
            {
                for (int channel = 0; channel < 3; channel++)
                {
                    int sum = 0;
                    for (int dy = -1; dy <= 1; dy++)
                    {
                        for (int dx = -1; dx <= 1; dx++)
                        {
                            int sy = Math.Clamp(y + dy, 0, height - 1), sx = Math.Clamp(x + dx, 0, width - 1);
                            sum += source[(sy * width + sx) * 3 + channel];
                        }
                    }
                    target[(y * width + x) * 3 + channel] = (byte)(sum / 9);
                }
            }
        });
    }

    [EntryPoint]
    public static void DiffuseOnTorus(float[] u, float[] next, int width, int height, float alpha)
    {
        Parallel.For(0, height, y =>
        {
            int up = (y + height - 1) % height, down = (y + 1) % height;
            for (int x = 0; x < width; x++)
            {
                int left = (x + width - 1) % width, right = (x + 1) % width;
                float around = u[y * width + left] + u[y * width + right] + u[up * width + x] + u[down * width + x];
                next[y * width + x] = u[y * width + x] + alpha * (around - 4 * u[y * width + x]);
            }
        });
    }
}
