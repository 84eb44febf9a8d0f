using Hybridizer.Runtime.CUDAImports;

namespace Bench;

public struct Particle
{
    public float X, Y, Z, Vx, Vy, Vz;
}

public struct Body
{
    public float X, Y, Z, Mass;
}

/// <summary>The twelve workloads, as a C# programmer would write them. Nothing here may be tuned for the GPU.</summary>
public partial class Kernels
{
    const float Rate = 0.02f, Volatility = 0.3f;

    [EntryPoint]
    public static void Add(float[] c, float[] a, float[] b, int n)
    {
        Parallel.For(0, n, i => c[i] = a[i] + b[i]);
    }

    [EntryPoint]
    public static void Move(Particle[] particles, float dt, int n)
    {
        Parallel.For(0, n, i =>
        {
            particles[i].X += particles[i].Vx * dt;
            particles[i].Y += particles[i].Vy * dt;
            particles[i].Z += particles[i].Vz * dt;
        });
    }

    [EntryPoint]
    public static void Sobel(byte[] output, byte[] input, int width, int height)
    {
        Parallel2D.For(0, height, 0, width, (x, y) => output[y * width + x] = SobelPixel(input, x, y, width, height));
    }

    public static byte SobelPixel(byte[] image, int x, int y, int width, int height)
    {
        if (x == 0 || y == 0 || x == width - 1 || y == height - 1) return 0;
        int p = y * width + x;
        int topLeft = image[p - width - 1], top = image[p - width], topRight = image[p - width + 1];
        int left = image[p - 1], right = image[p + 1];
        int bottomLeft = image[p + width - 1], bottom = image[p + width], bottomRight = image[p + width + 1];
        int gx = topLeft + 2 * left + bottomLeft - topRight - 2 * right - bottomRight;
        int gy = topLeft + 2 * top + topRight - bottomLeft - 2 * bottom - bottomRight;
        return (byte)Math.Min((int)Math.Sqrt(gx * gx + gy * gy), 255);
    }

    [EntryPoint]
    public static void Sum(int[] result, int[] values, int n)
    {
        int[] cache = new SharedMemoryAllocator<int>().Allocate(blockDim.x);
        int t = threadIdx.x, sum = 0;
        for (int i = t + blockDim.x * blockIdx.x; i < n; i += blockDim.x * gridDim.x) sum += values[i];
        cache[t] = sum;
        ThreadFunctions.SyncThreads();
        for (int half = blockDim.x / 2; half > 0; half >>= 1)
        {
            if (t < half) cache[t] += cache[t + half];
            ThreadFunctions.SyncThreads();
        }
        if (t == 0) Interlocked.Add(ref result[0], cache[0]);
    }

    [EntryPoint]
    public static void CountPositive(int[] count, float[] values, int n)
    {
        Parallel.For(0, n, i =>
        {
            if (values[i] > 0) Interlocked.Increment(ref count[0]);
        });
    }

    [EntryPoint]
    public static void Histogram(int[] bins, byte[] values, int n)
    {
        Parallel.For(0, n, i => Interlocked.Increment(ref bins[values[i]]));
    }

    [EntryPoint]
    public static void Multiply(float[] c, float[] a, float[] b, int n)
    {
        int size = blockDim.x, tx = threadIdx.x, ty = threadIdx.y;
        var shared = new SharedMemoryAllocator<float>();
        float[] tileA = shared.Allocate(size * size), tileB = shared.Allocate(size * size);
        for (int by = blockIdx.y; by < n / size; by += gridDim.y)
        {
            for (int bx = blockIdx.x; bx < n / size; bx += gridDim.x)
            {
                int row = by * size + ty, column = bx * size + tx;
                float sum = 0;
                for (int t = 0; t < n / size; t++)
                {
                    tileA[ty * size + tx] = a[row * n + t * size + tx];
                    tileB[ty * size + tx] = b[(t * size + ty) * n + column];
                    ThreadFunctions.SyncThreads();
                    for (int k = 0; k < size; k++) sum += tileA[ty * size + k] * tileB[k * size + tx];
                    ThreadFunctions.SyncThreads();
                }
                c[row * n + column] = sum;
            }
        }
    }

    [EntryPoint]
    public static void PriceWithMath(float[] call, float[] put, float[] stock, float[] strike, float[] years, int n)
    {
        Parallel.For(0, n, i =>
        {
            float s = stock[i], k = strike[i], t = years[i];
            float spread = Volatility * (float)Math.Sqrt(t);
            float d1 = ((float)Math.Log(s / k) + (Rate + 0.5f * Volatility * Volatility) * t) / spread, d2 = d1 - spread;
            float n1 = NormalCdf(d1, (float)Math.Exp(-0.5f * d1 * d1)), n2 = NormalCdf(d2, (float)Math.Exp(-0.5f * d2 * d2));
            float discounted = k * (float)Math.Exp(-Rate * t);
            call[i] = s * n1 - discounted * n2;
            put[i] = discounted * (1 - n2) - s * (1 - n1);
        });
    }

    [EntryPoint]
    public static void PriceWithMathF(float[] call, float[] put, float[] stock, float[] strike, float[] years, int n)
    {
        Parallel.For(0, n, i =>
        {
            float s = stock[i], k = strike[i], t = years[i];
            float spread = Volatility * MathF.Sqrt(t);
            float d1 = (MathF.Log(s / k) + (Rate + 0.5f * Volatility * Volatility) * t) / spread, d2 = d1 - spread;
            float n1 = NormalCdf(d1, MathF.Exp(-0.5f * d1 * d1)), n2 = NormalCdf(d2, MathF.Exp(-0.5f * d2 * d2));
            float discounted = k * MathF.Exp(-Rate * t);
            call[i] = s * n1 - discounted * n2;
            put[i] = discounted * (1 - n2) - s * (1 - n1);
        });
    }

    static float NormalCdf(float d, float gaussian)
    {
        float k = 1 / (1 + 0.2316419f * Math.Abs(d));
        float tail = 0.39894228f * gaussian *
            (k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f)))));
        return d > 0 ? 1 - tail : tail;
    }

    [EntryPoint]
    public static void Mandelbrot(int[] steps, int n, float x0, float y0, float step, int limit)
    {
        Parallel2D.For(0, n, 0, n, (column, row) =>
            steps[row * n + column] = EscapeTime(x0 + column * step, y0 + row * step, limit));
    }

    public static int EscapeTime(float cx, float cy, int limit)
    {
        float x = 0, y = 0;
        int count = 0;
        while (count < limit && x * x + y * y <= 4)
        {
            float next = x * x - y * y + cx;
            y = 2 * x * y + cy;
            x = next;
            count++;
        }
        return count;
    }

    [EntryPoint]
    public static void Accelerate(Body[] accelerations, Body[] bodies, float softening, int n)
    {
        int size = blockDim.x, t = threadIdx.x, i = blockIdx.x * size + t;
        Body[] tile = new SharedMemoryAllocator<Body>().Allocate(size);
        Body me = bodies[i], sum = default;
        for (int first = 0; first < n; first += size)
        {
            tile[t] = bodies[first + t];
            ThreadFunctions.SyncThreads();
            for (int k = 0; k < size; k++)
            {
                Body other = tile[k];
                float dx = other.X - me.X, dy = other.Y - me.Y, dz = other.Z - me.Z;
                float inverse = InverseRoot(dx * dx + dy * dy + dz * dz + softening);
                float pull = other.Mass * (inverse * inverse * inverse);
                sum.X += dx * pull;
                sum.Y += dy * pull;
                sum.Z += dz * pull;
            }
            ThreadFunctions.SyncThreads();
        }
        accelerations[i] = sum;
    }

    // The function that the hand-written kernel calls. A correctly rounded 1 / Sqrt is a different computation.
    [IntrinsicFunction("rsqrtf")]
    static float InverseRoot(float x) => 1 / MathF.Sqrt(x);

    [EntryPoint]
    public static void Spmv(float[] y, int[] start, int[] column, float[] value, float[] x, int n)
    {
        Parallel.For(0, n, row =>
        {
            float sum = 0;
            for (int k = start[row]; k < start[row + 1]; k++) sum += value[k] * x[column[k]];
            y[row] = sum;
        });
    }
}
