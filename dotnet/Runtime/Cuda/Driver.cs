using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The CUDA driver's exports. Check <see cref="Status"/> before calling any.</summary>
internal static unsafe partial class Driver
{
    const string Library = "nvcuda";

    /// <summary>Success if there is a driver and a GPU.</summary>
    public static readonly cudaError_t Status;
    public static readonly int DeviceCount;
    static readonly IntPtr handle;

    public static string FileName => OperatingSystem.IsWindows() ? "nvcuda.dll" : "libcuda.so.1";
    public static bool IsLoaded => handle != 0;

    static Driver()
    {
        Status = cudaError_t.cudaErrorInsufficientDriver;
        if (!NativeLibrary.TryLoad(FileName, out handle)) return;
        NativeLibrary.SetDllImportResolver(typeof(Driver).Assembly, (name, _, _) => name == Library ? handle : 0);
        Status = cuInit(0);
        if (Status == 0) Status = cuDeviceGetCount(out DeviceCount);
        if (Status == 0 && DeviceCount == 0) Status = cudaError_t.cudaErrorNoDevice;
    }

    public static void Check(this cudaError_t error, string action)
    {
        if (error != 0) throw CudaException.From(error, action);
    }

    /// <summary>Lets this thread allocate and wait while a stream is being captured, until it is disposed.</summary>
    public static CaptureMode IgnoreCaptures()
    {
        var mode = cudaStreamCaptureMode.cudaStreamCaptureModeRelaxed;
        cuThreadExchangeStreamCaptureMode(&mode);
        return new CaptureMode(mode);
    }

    public readonly struct CaptureMode(cudaStreamCaptureMode previous) : IDisposable
    {
        public void Dispose()
        {
            cudaStreamCaptureMode mode = previous;
            cuThreadExchangeStreamCaptureMode(&mode);
        }
    }

    [DllImport(Library)] public static extern cudaError_t cuInit(uint flags);
    [DllImport(Library)] public static extern cudaError_t cuDriverGetVersion(out int version);
    [DllImport(Library)] public static extern cudaError_t cuGetErrorString(cudaError_t error, out IntPtr text);
    [DllImport(Library)] public static extern cudaError_t cuDeviceGetCount(out int count);
    [DllImport(Library)] public static extern cudaError_t cuDeviceGetName(byte* name, int length, int device);
    [DllImport(Library)] public static extern cudaError_t cuDeviceGetUuid(byte* uuid, int device);
    [DllImport(Library)] public static extern cudaError_t cuDeviceTotalMem_v2(out size_t bytes, int device);
    [DllImport(Library)]
    public static extern cudaError_t cuDeviceGetAttribute(out int value, cudaDeviceAttr name, int device);
    [DllImport(Library)] public static extern cudaError_t cuDeviceCanAccessPeer(out int can, int device, int peer);
    [DllImport(Library)] public static extern cudaError_t cuDevicePrimaryCtxRetain(out IntPtr context, int device);
    [DllImport(Library)] public static extern cudaError_t cuDevicePrimaryCtxRelease_v2(int device);
    [DllImport(Library)] public static extern cudaError_t cuDevicePrimaryCtxReset_v2(int device);
    [DllImport(Library)] public static extern cudaError_t cuDevicePrimaryCtxSetFlags_v2(int device, deviceFlags flags);

    [DllImport(Library)] public static extern cudaError_t cuCtxGetCurrent(IntPtr* context);
    [DllImport(Library)] public static extern cudaError_t cuCtxSetCurrent(IntPtr context);
    [DllImport(Library)] public static extern cudaError_t cuCtxSynchronize();
    [DllImport(Library)] public static extern cudaError_t cuCtxGetFlags(out uint flags);
    [DllImport(Library)] public static extern cudaError_t cuCtxGetLimit(out size_t value, cudaLimit limit);
    [DllImport(Library)] public static extern cudaError_t cuCtxSetLimit(cudaLimit limit, size_t value);
    [DllImport(Library)] public static extern cudaError_t cuCtxSetCacheConfig(cudaFuncCache config);
    [DllImport(Library)] public static extern cudaError_t cuCtxGetStreamPriorityRange(out int least, out int greatest);
    [DllImport(Library)] public static extern cudaError_t cuCtxEnablePeerAccess(IntPtr peer, uint flags);

    [DllImport(Library)] public static extern cudaError_t cuMemAlloc_v2(out IntPtr address, size_t bytes);
    [DllImport(Library)]
    public static extern cudaError_t cuMemAllocManaged(out IntPtr address, size_t bytes, uint flags);
    [DllImport(Library)]
    public static extern cudaError_t cuMemAllocPitch_v2(out IntPtr at, out size_t pitch, size_t w, size_t h, uint unit);
    [DllImport(Library)] public static extern cudaError_t cuMemFree_v2(IntPtr address);
    [DllImport(Library)] public static extern cudaError_t cuMemHostAlloc(out IntPtr address, size_t bytes, uint flags);
    [DllImport(Library)] public static extern cudaError_t cuMemFreeHost(IntPtr address);
    [DllImport(Library)]
    public static extern cudaError_t cuMemHostRegister_v2(IntPtr address, size_t bytes, uint flags);
    [DllImport(Library)] public static extern cudaError_t cuMemHostUnregister(IntPtr address);
    [DllImport(Library)]
    public static extern cudaError_t cuMemHostGetDevicePointer_v2(out IntPtr address, IntPtr host, uint flags);
    [DllImport(Library)] public static extern cudaError_t cuMemGetInfo_v2(out size_t free, out size_t total);
    [DllImport(Library)]
    public static extern cudaError_t cuMemGetAddressRange_v2(IntPtr* start, long* bytes, IntPtr address);
    [DllImport(Library)] public static extern cudaError_t cuPointerGetAttribute(void* value, int name, IntPtr address);
    [DllImport(Library)]
    public static extern cudaError_t cuMemPrefetchAsync(IntPtr address, size_t bytes, int device, IntPtr stream);
    [DllImport(Library)] public static extern cudaError_t cuMemcpy(IntPtr to, IntPtr from, size_t bytes);
    [DllImport(Library)]
    public static extern cudaError_t cuMemcpyAsync(IntPtr to, IntPtr from, size_t bytes, IntPtr stream);
    [DllImport(Library)]
    public static extern cudaError_t cuMemcpyHtoDAsync_v2(IntPtr to, byte* from, long bytes, IntPtr stream);
    [DllImport(Library)]
    public static extern cudaError_t cuMemcpyDtoHAsync_v2(byte* to, IntPtr from, long bytes, IntPtr stream);
    [DllImport(Library)] public static extern cudaError_t cuMemcpy2DUnaligned_v2(Copy2D* copy);
    [DllImport(Library)] public static extern cudaError_t cuMemcpy2DAsync_v2(Copy2D* copy, IntPtr stream);
    [DllImport(Library)] public static extern cudaError_t cuMemsetD8_v2(IntPtr address, byte value, size_t bytes);
    [DllImport(Library)]
    public static extern cudaError_t cuMemsetD8Async(IntPtr address, byte value, size_t bytes, IntPtr stream);

    [DllImport(Library)] public static extern cudaError_t cuStreamCreate(out IntPtr stream, uint flags);
    [DllImport(Library)]
    public static extern cudaError_t cuStreamCreateWithPriority(out IntPtr stream, uint flags, int priority);
    [DllImport(Library)] public static extern cudaError_t cuStreamDestroy_v2(IntPtr stream);
    [DllImport(Library)] public static extern cudaError_t cuStreamQuery(IntPtr stream);
    [DllImport(Library)] public static extern cudaError_t cuStreamSynchronize(IntPtr stream);
    [DllImport(Library)] public static extern cudaError_t cuStreamGetFlags(IntPtr stream, out uint flags);
    [DllImport(Library)] public static extern cudaError_t cuStreamGetPriority(IntPtr stream, out int priority);
    [DllImport(Library)] public static extern cudaError_t cuStreamWaitEvent(IntPtr stream, IntPtr signal, uint flags);
    [DllImport(Library)]
    public static extern cudaError_t cuStreamAddCallback(
        IntPtr stream, delegate* unmanaged<IntPtr, cudaError_t, IntPtr, void> callback, IntPtr state, uint flags);
    [DllImport(Library)] public static extern cudaError_t cuEventCreate(out IntPtr signal, cudaEventFlags flags);
    [DllImport(Library)] public static extern cudaError_t cuEventDestroy_v2(IntPtr signal);
    [DllImport(Library)] public static extern cudaError_t cuEventRecord(IntPtr signal, IntPtr stream);
    [DllImport(Library)] public static extern cudaError_t cuEventQuery(IntPtr signal);
    [DllImport(Library)] public static extern cudaError_t cuEventSynchronize(IntPtr signal);
    [DllImport(Library)]
    public static extern cudaError_t cuEventElapsedTime(out float milliseconds, IntPtr start, IntPtr stop);

    [DllImport(Library)]
    public static extern cudaError_t cuThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode);
    [DllImport(Library)]
    public static extern cudaError_t cuStreamBeginCapture_v2(IntPtr stream, cudaStreamCaptureMode mode);
    [DllImport(Library)] public static extern cudaError_t cuStreamEndCapture(IntPtr stream, out IntPtr graph);
    [DllImport(Library)] public static extern cudaError_t cuStreamGetCaptureInfo(IntPtr stream, int* status, ulong* id);
    [DllImport(Library)]
    public static extern cudaError_t cuGraphInstantiateWithFlags(out IntPtr executable, IntPtr graph, ulong flags);
    [DllImport(Library)] public static extern cudaError_t cuGraphLaunch(IntPtr executable, IntPtr stream);
    [DllImport(Library)] public static extern cudaError_t cuGraphDestroy(IntPtr graph);
    [DllImport(Library)] public static extern cudaError_t cuGraphExecDestroy(IntPtr executable);

    /// <summary>CUDA_MEMCPY2D, with both ends given as unified addresses.</summary>
    [StructLayout(LayoutKind.Explicit, Size = 128)]
    public struct Copy2D(IntPtr to, size_t toPitch, IntPtr from, size_t fromPitch, size_t width, size_t height)
    {
        const int Unified = 4;

        [FieldOffset(16)] public int FromKind = Unified;
        [FieldOffset(32)] public IntPtr From = from;
        [FieldOffset(48)] public size_t FromPitch = fromPitch;
        [FieldOffset(72)] public int ToKind = Unified;
        [FieldOffset(88)] public IntPtr To = to;
        [FieldOffset(104)] public size_t ToPitch = toPitch;
        [FieldOffset(112)] public size_t Width = width;
        [FieldOffset(120)] public size_t Height = height;
    }
}
