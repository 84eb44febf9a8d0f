using static Hybridizer.Runtime.CUDAImports.cudaDeviceAttr;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What launches need to know of a GPU.</summary>
internal sealed class GpuLimits(int ordinal)
{
    public readonly int Multiprocessors = Ask(ordinal, cudaDevAttrMultiProcessorCount);
    public readonly int SharedBytesPerBlock = Ask(ordinal, cudaDevAttrMaxSharedMemoryPerBlockOptin);
    /// <summary>Whether it drives a display, and so ends work that takes more than a few seconds.</summary>
    public readonly bool HasWatchdog = Ask(ordinal, cudaDevAttrKernelExecTimeout) != 0;

    readonly int threadsPerMultiprocessor = Ask(ordinal, cudaDevAttrMaxThreadsPerMultiProcessor);

    public int ResidentThreads => Multiprocessors * threadsPerMultiprocessor;

    static int Ask(int ordinal, cudaDeviceAttr name) =>
        Driver.cuDeviceGetAttribute(out int value, name, ordinal) == 0 ? value : 0;
}
