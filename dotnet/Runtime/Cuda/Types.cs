namespace Hybridizer.Runtime.CUDAImports;

/// <summary>A size in bytes.</summary>
public readonly record struct size_t
{
    readonly long value;

    public size_t(long value) => this.value = value;

    public static implicit operator size_t(int value) => new(value);
    public static implicit operator size_t(uint value) => new(value);
    public static implicit operator size_t(long value) => new(value);
    public static implicit operator size_t(ulong value) => new((long)value);
    public static explicit operator int(size_t size) => checked((int)size.value);
    public static explicit operator uint(size_t size) => checked((uint)size.value);
    public static explicit operator long(size_t size) => size.value;
    public static explicit operator ulong(size_t size) => (ulong)size.value;

    public override string ToString() => value.ToString();
}

/// <summary>A stream. The handle is the one that cudart and NVIDIA's libraries take.</summary>
public readonly record struct cudaStream_t(IntPtr Handle)
{
    /// <summary>The default stream.</summary>
    public static cudaStream_t NO_STREAM => default;

    public static implicit operator IntPtr(cudaStream_t stream) => stream.Handle;
}

/// <summary>A point in a stream.</summary>
public readonly record struct cudaEvent_t(IntPtr Handle);

/// <summary>Captured work.</summary>
public readonly record struct cudaGraph_t(IntPtr Handle);

/// <summary>Captured work that is ready to be launched.</summary>
public readonly record struct cudaGraphExec_t(IntPtr Handle);

public enum cudaMemcpyKind
{
    cudaMemcpyHostToHost,
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault,
}

[Flags]
public enum cudaHostAllocFlags : uint
{
    cudaHostAllocDefault = 0,
    cudaHostAllocPortable = 1,
    cudaHostAllocMapped = 2,
    cudaHostAllocWriteCombined = 4,
}

public enum cudaGetDevicePointerFlags : uint
{
    cudaReserved,
}

public enum cudaMemAttach
{
    cudaMemAttachGlobal = 1,
    cudaMemAttachHost = 2,
    cudaMemAttachSingle = 4,
}

[Flags]
public enum cudaEventFlags
{
    cudaEventDefault = 0,
    cudaEventBlockingSync = 1,
    cudaEventDisableTiming = 2,
    cudaEventInterprocess = 4,
}

public enum cudaFuncCache
{
    cudaFuncCachePreferNone,
    cudaFuncCachePreferShared,
    cudaFuncCachePreferL1,
    cudaFuncCachePreferEqual,
}

public enum cudaLimit
{
    cudaLimitStackSize,
    cudaLimitPrintfFifoSize,
    cudaLimitMallocHeapSize,
    cudaLimitDevRuntimeSyncDepth,
    cudaLimitDevRuntimePendingLaunchCount,
    cudaLimitMaxL2FetchGranularity,
    cudaLimitPersistingL2CacheSize,
}

[Flags]
public enum deviceFlags
{
    cudaDeviceScheduleAuto = 0,
    cudaDeviceScheduleSpin = 1,
    cudaDeviceScheduleYield = 2,
    cudaDeviceScheduleBlockingSync = 4,
    cudaDeviceMapHost = 8,
    cudaDeviceLmemResizeToMax = 16,
}

public enum cudaStreamCaptureMode
{
    cudaStreamCaptureModeGlobal,
    cudaStreamCaptureModeThreadLocal,
    cudaStreamCaptureModeRelaxed,
}
