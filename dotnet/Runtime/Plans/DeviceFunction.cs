using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>A kernel that is loaded on one GPU, and what it can do there.</summary>
internal sealed unsafe class DeviceFunction
{
    const int DefaultSharedLimit = 48 << 10;

    public readonly Gpu Gpu;
    /// <summary>A <c>CUfunction</c>.</summary>
    public readonly IntPtr Handle;
    public readonly int MaxThreads, MaxSharedBytes, LocalBytes;
    /// <summary>Whether, as a step, it waits by itself for the kernel before it. Code for older GPUs cannot.</summary>
    public readonly bool CanStartEarly;

    readonly int staticSharedBytes;
    volatile bool hasOptedIn;

    DeviceFunction(Gpu gpu, IntPtr handle)
    {
        int Own(FunctionAttribute name) => cuFuncGetAttribute(out int value, name, handle) == 0 ? value : 0;

        (Gpu, Handle) = (gpu, handle);
        (MaxThreads, LocalBytes) = (Own(FunctionAttribute.MaxThreads), Own(FunctionAttribute.LocalBytes));
        staticSharedBytes = Own(FunctionAttribute.StaticSharedBytes);
        CanStartEarly = Own(FunctionAttribute.PtxVersion) >= 90
            && cuDriverGetVersion(out int version) == 0 && version >= 12030;
        MaxSharedBytes = gpu.Limits.SharedBytesPerBlock - staticSharedBytes;
    }

    /// <summary>The GPU's context is current.</summary>
    public static cudaError_t TryLoad(Satellite satellite, int number, Gpu gpu, out DeviceFunction? function)
    {
        using var mode = IgnoreCaptures();
        cudaError_t error = satellite.Code.FindFunction(number, gpu, out IntPtr handle);
        function = error == 0 ? new DeviceFunction(gpu, handle) : null;
        return error;
    }

    /// <summary>Asks for more shared memory than a kernel gets by default, if it needs that.</summary>
    public void Allow(int sharedBytes)
    {
        if (sharedBytes + staticSharedBytes <= DefaultSharedLimit || hasOptedIn) return;
        hasOptedIn = cuFuncSetAttribute(Handle, FunctionAttribute.MaxDynamicSharedBytes, MaxSharedBytes) == 0;
    }

    public int BlocksPerMultiprocessor(int threads, int sharedBytes)
    {
        Allow(sharedBytes);
        return cuOccupancyMaxActiveBlocksPerMultiprocessor(out int blocks, Handle, threads, sharedBytes) == 0
            ? blocks
            : 0;
    }

    /// <summary>
    /// The driver sets a stack aside for every thread that the GPU can hold, so the default depends on its memory.
    /// The margin is what a recursive kernel may use after its last check of the stack.
    /// </summary>
    public cudaError_t ReserveStack(ref Launch launch, int margin)
    {
        const int ForNativeFunctions = 1024;
        using var mode = IgnoreCaptures();
        int threads = Gpu.Limits.ResidentThreads;
        if (launch.StackBytes <= 0)
        {
            cuDeviceTotalMem_v2(out size_t total, Gpu.Ordinal);
            launch.StackBytes = (int)Math.Clamp((long)total / 16 / threads / 1024, 2, 16) * 1024;
        }
        long wanted = (long)launch.StackBytes + LocalBytes + margin + ForNativeFunctions;
        cuCtxGetLimit(out size_t current, cudaLimit.cudaLimitStackSize);
        cudaError_t error = (long)current < wanted ? cuCtxSetLimit(cudaLimit.cudaLimitStackSize, wanted) : 0;
        if (error == 0) return 0;
        return launch.Refuse($"cannot give {wanted} bytes of stack to each of the GPU's {threads} threads" +
            $" ({cuda.GetErrorString(error)}): ask for a smaller stack");
    }
}
