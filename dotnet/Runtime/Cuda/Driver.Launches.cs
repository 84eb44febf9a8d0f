using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The exports that launch kernels.
internal static unsafe partial class Driver
{
    public enum FunctionAttribute { MaxThreads = 0, StaticSharedBytes = 1, LocalBytes = 3, MaxDynamicSharedBytes = 8 }

    [DllImport(Library)]
    public static extern cudaError_t cuFuncGetAttribute(out int value, FunctionAttribute name, IntPtr function);
    [DllImport(Library)]
    public static extern cudaError_t cuFuncSetAttribute(IntPtr function, FunctionAttribute name, int value);
    [DllImport(Library)]
    public static extern cudaError_t cuOccupancyMaxActiveBlocksPerMultiprocessor(
        out int blocks, IntPtr function, int threads, size_t sharedBytes);
    [DllImport(Library)]
    public static extern cudaError_t cuLaunchKernel(
        IntPtr function, int gridX, int gridY, int gridZ, int blockX, int blockY, int blockZ, int sharedBytes,
        IntPtr stream, void** parameters, void** extra);
    [DllImport(Library)]
    public static extern cudaError_t cuLaunchCooperativeKernel(
        IntPtr function, int gridX, int gridY, int gridZ, int blockX, int blockY, int blockZ, int sharedBytes,
        IntPtr stream, void** parameters);
}
