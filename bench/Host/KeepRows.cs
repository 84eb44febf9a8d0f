using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports;
using static Bench.Table;

namespace Bench;

/// <summary>A Jacobi solver as it is written for the CPU.</summary>
sealed class Plate(int size)
{
    public double[,] Now = new double[size, size], Next = new double[size, size];

    public double Step()
    {
        int rows = Now.GetLength(0), columns = Now.GetLength(1);
        Parallel.For(1, rows - 1, y =>
        {
            for (int x = 1; x < columns - 1; x++)
                Next[y, x] = 0.25 * (Now[y - 1, x] + Now[y + 1, x] + Now[y, x - 1] + Now[y, x + 1]);
        });
        double residual = 0;
        for (int y = 1; y < rows - 1; y++)
            for (int x = 1; x < columns - 1; x++) residual = Math.Max(residual, Math.Abs(Next[y, x] - Now[y, x]));
        (Now, Next) = (Next, Now);
        return residual;
    }
}

/// <summary>The same, rewritten for resident arrays.</summary>
sealed class ResidentPlate(int size)
{
    public DoubleResidentArray Now = new(size * size), Next = new(size * size);

    public double Step()
    {
        int n = size;
        Parallel.For(1, n - 1, y =>
        {
            for (int x = 1; x < n - 1; x++)
                Next[y * n + x] =
                    0.25 * (Now[(y - 1) * n + x] + Now[(y + 1) * n + x] + Now[y * n + x - 1] + Now[y * n + x + 1]);
        });
        double residual = 0;
        for (int y = 1; y < n - 1; y++)
            for (int x = 1; x < n - 1; x++) residual = Math.Max(residual, Math.Abs(Next[y * n + x] - Now[y * n + x]));
        (Now, Next) = (Next, Now);
        return residual;
    }
}

/// <summary>Times typed calls on data that stays on the GPU, on the host's clock.</summary>
static class KeepRows
{
    const int Threads = 1024, Batch = 5000, Size = 2048, Steps = 200;

    [DllImport("baselines")]
    static extern cudaError_t baseline_launches(
        IntPtr a, IntPtr b, IntPtr c, int calls, int waits, cudaStream_t stream);

    public static void Measure(cudaStream_t stream)
    {
        Table.Heading("microseconds for each gpu.For");
        Launches("three kept arrays, each call waits", cudaStream_t.NO_STREAM, allocates: false);
        Launches("three kept arrays, queued on a stream", stream, allocates: false);
        Launches("  with a new closure for each call", stream, allocates: true);
        Table.Heading($"milliseconds for {Steps} Jacobi steps, {Size} x {Size}", "resident", "Keep");
        Solver();
    }

    static void Touch(HybRunner gpu, float[] a, float[] b, float[] c) =>
        gpu.For(0, Threads, i => (a[i], b[i], c[i]) = (a[i] + 1, b[i] + 2, c[i] + 3));

    static void Launches(string name, cudaStream_t stream, bool allocates)
    {
        HybRunner gpu = HybRunner.Cuda().SetStream(stream);
        using FloatResidentArray bare = new(3 * Threads);
        float[] x = new float[Threads], y = new float[Threads], z = new float[Threads];
        using KeepScope kept = gpu.Keep(x, y, z);
        IntPtr first = bare.DevicePointer, second = first + 4 * Threads, third = second + 4 * Threads;
        int waits = stream.Equals(cudaStream_t.NO_STREAM) ? 1 : 0, calls = 0;
        void Ours()
        {
            for (int i = 0; i < Batch; i++)
            {
                if (allocates) Touch(gpu, x, y, z);
                else gpu.For(0, Threads, k => (x[k], y[k], z[k]) = (x[k] + 1, y[k] + 2, z[k] + 3));
            }
            cuda.ERROR_CHECK(cuda.StreamSynchronize(stream));
            calls += Batch;
        }
        void Bare() => cuda.ERROR_CHECK(baseline_launches(first, second, third, Batch, waits, stream));
        bool IsRight()
        {
            kept.CopyBack();
            return !z.AsSpan().ContainsAnyExcept(3f * calls);
        }
        Table.Row(name, 1.15, 11,
            () => Milliseconds(Bare) * 1000 / Batch, () => Milliseconds(Ours) * 1000 / Batch, IsRight);
    }

    static void Solver()
    {
        HybRunner gpu = HybRunner.Cuda();
        var (plate, flat) = (new Plate(Size), new ResidentPlate(Size));
        for (int x = 0; x < Size; x++) plate.Now[0, x] = plate.Next[0, x] = flat.Now[x] = flat.Next[x] = 100;
        double residual = 0, flatResidual = 1;
        void Kept()
        {
            for (int step = 0; step < Steps; step++) residual = gpu.Run(plate.Step);
        }
        void Resident()
        {
            for (int step = 0; step < Steps; step++) flatResidual = gpu.Run(flat.Step);
        }
        bool Agree() => residual == flatResidual
            && MemoryMarshal.CreateSpan(ref plate.Now[0, 0], Size * Size).SequenceEqual(flat.Now.ReadOnlySpan);

        using (KeepScope kept = gpu.Keep(plate))
            Table.Row("the steps alone", 1.15, 9, () => Milliseconds(Resident), () => Milliseconds(Kept), () =>
            {
                kept.CopyBack();
                return Agree();
            });

        void ResidentWithCopies()
        {
            flat.Now.Status = flat.Next.Status = ResidentArrayStatus.DeviceNeedsRefresh;
            Resident();
            flat.Now.RefreshHost();
            flat.Next.RefreshHost();
        }
        void KeptWithCopies()
        {
            using (gpu.Keep(plate)) Kept();
        }
        flat.Next.RefreshHost();
        Table.Row("with both grids sent and copied back", 1.15, 9,
            () => Milliseconds(ResidentWithCopies), () => Milliseconds(KeptWithCopies), Agree);
        flat.Now.Dispose();
        flat.Next.Dispose();
    }
}
