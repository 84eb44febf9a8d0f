using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports.Host;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// The everyday part of CUDA's runtime API, without the <c>cuda</c> prefix. It needs only the driver, and works in
/// each GPU's primary context, as cudart does. Failures are returned, also when there is no driver.
/// </summary>
public static unsafe partial class cuda
{
    public const int CpuDeviceId = -1;

    [ThreadStatic] static cudaError_t lastError;
    [ThreadStatic] static int currentDevice;

    internal static int CurrentDevice => currentDevice;

    /// <summary>Whether there is an NVIDIA driver and at least one GPU.</summary>
    public static bool IsCudaAvailable() => Status == 0;

    /// <summary>
    /// Throws a <see cref="CudaException"/> for a failure, or prints it if <paramref name="abort"/> is off.
    /// </summary>
    public static void ERROR_CHECK(cudaError_t err, bool abort = true)
    {
        if (err == 0) return;
        var exception = new CudaException(
            err, $"Could not complete a CUDA call: {GetErrorString(err)} ({err}).{CudaException.Advice(err)}");
        if (abort) throw exception;
        Console.Error.WriteLine(exception.Message);
    }

    public static string GetErrorName(cudaError_t err) => err.ToString();

    public static string GetErrorString(cudaError_t err)
    {
        if (err == 0) return "no error";
        if (!IsLoaded) return err == Status ? $"the NVIDIA driver ({FileName}) was not found" : err.ToString();
        return cuGetErrorString(err, out IntPtr text) == 0 ? Marshal.PtrToStringUTF8(text)! : err.ToString();
    }

    /// <summary>Returns and clears the last failure of a <c>cuda</c> call on this thread.</summary>
    public static cudaError_t GetLastError()
    {
        cudaError_t error = lastError;
        lastError = 0;
        return error;
    }

    public static cudaError_t PeekAtLastError() => lastError;

    public static cudaError_t GetPeekAtLastError() => lastError;

    /// <summary>Has no effect: the runtime uses only the driver, which serves every toolkit version.</summary>
    public static void SetCudaVersion(string value) { }

    public static cudaError_t DriverGetVersion(out int version)
    {
        version = 0;
        return IsLoaded ? Note(cuDriverGetVersion(out version)) : 0;
    }

    public static cudaError_t GetDeviceCount(out int count)
    {
        count = DeviceCount;
        return Note(Status);
    }

    public static cudaError_t GetDevice(out int device)
    {
        device = currentDevice;
        return Note(Status);
    }

    /// <summary>Chooses the GPU for this thread's <c>cuda</c> calls and launches.</summary>
    public static cudaError_t SetDevice(int dev)
    {
        if (!Exists(dev)) return lastError;
        currentDevice = dev;
        return Enter() ? 0 : lastError;
    }

    public static cudaError_t GetDeviceProperties(out cudaDeviceProp prop, int device)
    {
        bool exists = Exists(device);
        prop = exists ? new cudaDeviceProp(device) : default;
        return exists ? 0 : lastError;
    }

    public static cudaError_t DeviceGetAttribute(out int value, cudaDeviceAttr attr, int device)
    {
        value = 0;
        return Exists(device) ? Note(cuDeviceGetAttribute(out value, attr, device)) : lastError;
    }

    public static cudaError_t DeviceCanAccessPeer(out int canAccessPeer, int device, int peerDevice)
    {
        canAccessPeer = 0;
        return Exists(device) ? Note(cuDeviceCanAccessPeer(out canAccessPeer, device, peerDevice)) : lastError;
    }

    public static cudaError_t DeviceEnablePeerAccess(int peerDevice, uint flags = 0) =>
        Note(Gpu.TryGet(peerDevice, out Gpu? peer)) == 0 && Enter()
            ? Note(cuCtxEnablePeerAccess(peer!.Context, flags))
            : lastError;

    public static cudaError_t SetDeviceFlags(deviceFlags flags) =>
        Exists(currentDevice)
            ? Note(cuDevicePrimaryCtxSetFlags_v2(currentDevice, flags & ~deviceFlags.cudaDeviceMapHost))
            : lastError;

    public static cudaError_t GetDeviceFlags(out uint flags)
    {
        flags = 0;
        return Enter() ? Note(cuCtxGetFlags(out flags)) : lastError;
    }

    public static cudaError_t DeviceGetLimit(out size_t pValue, cudaLimit limit)
    {
        pValue = 0;
        return Enter() ? Note(cuCtxGetLimit(out pValue, limit)) : lastError;
    }

    public static cudaError_t DeviceSetLimit(cudaLimit limit, size_t value) =>
        Enter() ? Note(cuCtxSetLimit(limit, value)) : lastError;

    public static cudaError_t DeviceSetCacheConfig(cudaFuncCache cacheConfig) =>
        Enter() ? Note(cuCtxSetCacheConfig(cacheConfig)) : lastError;

    /// <summary>Waits for all work on the GPU, and throws the exception of a queued kernel that faulted.</summary>
    public static cudaError_t DeviceSynchronize() => Enter() ? Waited(cuCtxSynchronize()) : lastError;

    public static cudaError_t ThreadSynchronize() => DeviceSynchronize();

    /// <summary>Destroys everything on the GPU. Resident arrays keep only their host copies.</summary>
    public static cudaError_t DeviceReset() => Exists(currentDevice) ? Note(Gpu.Reset(currentDevice)) : lastError;

    static cudaError_t Note(cudaError_t error, [CallerMemberName] string member = "")
    {
        if (error is 0 or cudaError_t.cudaErrorNotReady) return error;
        ContextLoss.Note(error, $"call cuda.{member}");
        return lastError = error;
    }

    static bool Exists(int device) => Note(Gpu.Validate(device)) == 0;

    /// <summary>Makes this thread's GPU current. A failure is left in <see cref="lastError"/>.</summary>
    static bool Enter() =>
        Note(Gpu.TryGet(currentDevice, out Gpu? gpu)) == 0 && Note(cuCtxSetCurrent(gpu!.Context)) == 0;

    static cudaError_t Waited(cudaError_t error, [CallerMemberName] string member = "")
    {
        if (Note(error, member) == 0) Gpu.Get(currentDevice).ThrowQueuedFault();
        return error;
    }
}
