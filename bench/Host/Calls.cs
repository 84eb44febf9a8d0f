using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports;
using static Bench.Table;

namespace Bench;

/// <summary>Times whole calls through the <c>dynamic</c> proxy or typed, on the host's clock.</summary>
static unsafe class Calls
{
    const int Threads = 1024, Batch = 5000;

    [EntryPoint]
    static void Touch(float[] a, float[] b, float[] c)
    {
        int i = threadIdx.x;
        (a[i], b[i], c[i]) = (a[i] + 1, b[i] + 2, c[i] + 3);
    }

    [EntryPoint]
    static void AddMarked([In] float[] a, [In] float[] b, [Out] float[] sum) => Add(a, b, sum);

    [EntryPoint]
    static void Add(float[] a, float[] b, float[] sum) => Parallel.For(0, sum.Length, i => sum[i] = a[i] + b[i]);

    [EntryPoint]
    static void Blend(float[] a, float[] b, float[] result, float t) =>
        Parallel.For(0, result.Length, i => result[i] = a[i] + t * (b[i] - a[i]));

    [DllImport("baselines")]
    static extern cudaError_t baseline_launches(IntPtr a, IntPtr b, IntPtr c, int calls, int waits, cudaStream_t stream);

    [DllImport("baselines")]
    static extern cudaError_t baseline_add(IntPtr host, IntPtr device, int n);

    [DllImport("baselines")]
    static extern cudaError_t baseline_blend(float[] a, float[] b, float[] result, int n, float t);

    public static void Measure(cudaStream_t stream)
    {
        Table.Heading("microseconds for each call");
        Launches("three resident arrays, each call waits", 1.2, cudaStream_t.NO_STREAM, resident: true);
        Launches("three resident arrays, queued on a stream", 1.2, stream, resident: true);
        Launches("the same by gpu.For, each call waits", 1.15, cudaStream_t.NO_STREAM, resident: true, typed: true);
        Launches("the same by gpu.For, queued on a stream", 1.15, stream, resident: true, typed: true);
        Launches("three float[1024], read and written", 3, cudaStream_t.NO_STREAM, resident: false);
        Table.Heading("milliseconds to add two float[64 Mi]");
        Transfers();
        Table.Heading("milliseconds to blend two float[32,000,000]");
        Blends();
    }

    static void Launches(string name, double target, cudaStream_t stream, bool resident, bool typed = false)
    {
        HybRunner gpu = HybRunner.Cuda().SetDistrib(1, Threads).SetStream(stream);
        dynamic wrapped = gpu.Wrap(typeof(Calls));
        using FloatResidentArray a = new(Threads), b = new(Threads), c = new(Threads), bare = new(3 * Threads);
        float[] x = new float[Threads], y = new float[Threads], z = new float[Threads];
        IntPtr first = bare.DevicePointer, second = first + 4 * Threads, third = second + 4 * Threads;
        int waits = stream.Equals(cudaStream_t.NO_STREAM) ? 1 : 0, calls = 0;
        void Ours()
        {
            for (int i = 0; i < Batch; i++)
            {
                if (typed) gpu.For(0, Threads, k => (a[k], b[k], c[k]) = (a[k] + 1, b[k] + 2, c[k] + 3));
                else if (resident) wrapped.Touch(a, b, c);
                else wrapped.Touch(x, y, z);
            }
            cuda.ERROR_CHECK(cuda.StreamSynchronize(stream));
            calls += Batch;
        }
        void Bare() => cuda.ERROR_CHECK(baseline_launches(first, second, third, Batch, waits, stream));
        Table.Row(name, target, 11, () => Milliseconds(Bare) * 1000 / Batch, () => Milliseconds(Ours) * 1000 / Batch,
            () => !(resident ? c.ReadOnlySpan : z).ContainsAnyExcept(3f * calls));
    }

    static void Transfers()
    {
        const int n = 64 << 20;
        dynamic wrapped = HybRunner.Cuda().Wrap(typeof(Calls));
        cuda.ERROR_CHECK(cuda.MallocHost(out IntPtr host, 3L * n * sizeof(float)));
        cuda.ERROR_CHECK(cuda.Malloc(out IntPtr device, 3L * n * sizeof(float)));
        new Span<float>((void*)host, 3 * n).Fill(1);
        void Row(string name, double? target, Func<int, float[]> allocate, Action<float[], float[], float[]> add)
        {
            float[] a = allocate(n), b = allocate(n), sum = allocate(n);
            for (int i = 0; i < n; i++) (a[i], b[i]) = (i % 1001, i % 77);
            Table.Row(name, target, 9, () => Milliseconds(() => cuda.ERROR_CHECK(baseline_add(host, device, n))),
                () => Milliseconds(() => add(a, b, sum)), () => Enumerable.Range(0, n).All(i => sum[i] == a[i] + b[i]));
        }
        Row("with [In] and [Out]", 1.8, length => new float[length], (a, b, sum) => wrapped.AddMarked(a, b, sum));
        Row("with no attributes", 2.4, length => new float[length], (a, b, sum) => wrapped.Add(a, b, sum));
        Row("with [In] and [Out], on pinned arrays", null, cuda.AllocatePinnedArray<float>, (a, b, sum) => wrapped.AddMarked(a, b, sum));
        cuda.ERROR_CHECK(cuda.FreeHost(host));
        cuda.ERROR_CHECK(cuda.Free(device));
    }

    static void Blends()
    {
        const int n = 32_000_000;
        dynamic wrapped = HybRunner.Cuda().Wrap(typeof(Calls));
        float[] a = new float[n], b = new float[n], want = new float[n], got = new float[n];
        for (int i = 0; i < n; i++) (a[i], b[i]) = (i % 1001, i % 77);
        Table.Row("against 1 MB chunks overlapped on 14 threads", 1.15, 15,
            () => Milliseconds(() => cuda.ERROR_CHECK(baseline_blend(a, b, want, n, 0.25f))),
            () => Milliseconds(() => wrapped.Blend(a, b, got, 0.25f)), () => got.AsSpan().SequenceEqual(want));
    }
}
