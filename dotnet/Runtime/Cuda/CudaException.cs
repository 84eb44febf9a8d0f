using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>A failure of the CUDA driver, or a launch that the satellite refused.</summary>
public sealed class CudaException(cudaError_t error, string message) : InvalidOperationException(message)
{
    /// <summary>CUDA's code for the failure.</summary>
    public cudaError_t Error { get; } = error;

    internal static CudaException From(cudaError_t error, string action) =>
        new(error, $"Could not {action}: {cuda.GetErrorString(error)} ({error}).{Advice(error, action)}");

    /// <summary>
    /// What to say after a failure of <paramref name="action"/>, which may be the one that ends the context.
    /// </summary>
    internal static string Advice(cudaError_t error, string action)
    {
        string advice = Advice(error);
        ContextLoss.Note(error, action);
        return advice;
    }

    internal static string Advice(cudaError_t error) => ContextLoss.Explanation ?? error switch
    {
        cudaError_t.cudaErrorInsufficientDriver when Driver.IsLoaded =>
            " Update the NVIDIA driver, or build the satellite with an older CUDA Toolkit.",
        cudaError_t.cudaErrorInsufficientDriver or cudaError_t.cudaErrorNoDevice or cudaError_t.cudaErrorStubLibrary =>
            " This needs an NVIDIA GPU and its driver. To run on the CPU, build the OMP flavor and use" +
            " HybRunner.OMP or HybRunner.Auto.",
        cudaError_t.cudaErrorMemoryAllocation =>
            " Dispose of resident arrays that are no longer needed, or work on the data in parts.",
        cudaError_t.cudaErrorNoKernelImageForDevice or cudaError_t.cudaErrorUnsupportedPtxVersion =>
            " Kernels need compute capability 7.5 or later. Rebuild the satellite with this GPU's among its architectures.",
        _ when ContextLoss.IsFatal(error) => ContextLoss.Advice(error),
        _ => "",
    };
}
