using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>A library of hand-written CUDA, through Baselines/launch.cuh. Disposing frees what a baseline kept between calls.</summary>
sealed unsafe class BaselineLibrary : IDisposable
{
    delegate cudaError_t Launcher(
        string name, int gridX, int gridY, int blockX, int blockY, int sharedBytes, void** arguments, cudaStream_t stream);

    delegate void Releaser();

    readonly Launcher launch;
    readonly Releaser release;

    public BaselineLibrary(Baseline baseline)
    {
        nint library = NativeLibrary.Load(PathOf(baseline));
        launch = Marshal.GetDelegateForFunctionPointer<Launcher>(NativeLibrary.GetExport(library, "baseline_launch"));
        release = Marshal.GetDelegateForFunctionPointer<Releaser>(NativeLibrary.GetExport(library, "baseline_release"));
    }

    public static string NameOf(Suite suite) => suite.ToString().ToLowerInvariant();

    public static string PathOf(Baseline baseline) => Path.GetFullPath($"Baselines/{baseline.Library}.so");

    public cudaError_t Launch(Baseline baseline, cudaStream_t stream)
    {
        long* values = stackalloc long[baseline.Arguments.Length];
        void** pointers = stackalloc void*[baseline.Arguments.Length];
        for (int i = 0; i < baseline.Arguments.Length; i++)
        {
            values[i] = baseline.Arguments[i] switch
            {
                IBuffer buffer => buffer.Pointer,
                float real => BitConverter.SingleToInt32Bits(real),
                double real => BitConverter.DoubleToInt64Bits(real),
                var integer => (int)integer,
            };
            pointers[i] = values + i;
        }
        Geometry g = baseline.Geometry;
        return launch(baseline.Kernel, g.GridX, g.GridY, g.BlockX, g.BlockY, g.SharedBytes, pointers, stream);
    }

    public void Dispose() => release();
}
