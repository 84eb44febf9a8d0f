namespace Hybridizer.Runtime.CUDAImports;

// The memory calls again, for unsafe code.
public static unsafe partial class cuda
{
    public static cudaError_t Free(void* dev) => Free((IntPtr)dev);

    public static cudaError_t FreeHost(void* ptr) => FreeHost((IntPtr)ptr);

    public static cudaError_t HostRegister(void* ptr, size_t size, uint flags) =>
        HostRegister((IntPtr)ptr, size, flags);

    public static cudaError_t Memset(void* devPtr, int value, size_t count) => Memset((IntPtr)devPtr, value, count);

    public static cudaError_t MemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) =>
        MemsetAsync((IntPtr)devPtr, value, count, stream);

    public static cudaError_t Malloc(out void* ptr, size_t size)
    {
        cudaError_t error = Malloc(out IntPtr address, size);
        ptr = (void*)address;
        return error;
    }

    public static cudaError_t Malloc<T>(out T* ptr, size_t size) where T : unmanaged
    {
        cudaError_t error = Malloc(out IntPtr address, size);
        ptr = (T*)address;
        return error;
    }

    public static cudaError_t MallocHost(out void* ptr, size_t size)
    {
        cudaError_t error = MallocHost(out IntPtr address, size);
        ptr = (void*)address;
        return error;
    }

    public static cudaError_t MallocHost<T>(out T* ptr, size_t size) where T : unmanaged
    {
        cudaError_t error = MallocHost(out IntPtr address, size);
        ptr = (T*)address;
        return error;
    }

    public static cudaError_t Memcpy(void* dest, void* src, size_t size, cudaMemcpyKind kind) =>
        Memcpy((IntPtr)dest, (IntPtr)src, size, kind);

    public static cudaError_t MemcpyAsync(
        void* dest, void* src, size_t size, cudaMemcpyKind kind, cudaStream_t stream) =>
        MemcpyAsync((IntPtr)dest, (IntPtr)src, size, kind, stream);

    public static cudaError_t Memcpy(void* dest, IntPtr src, size_t size, cudaMemcpyKind kind) =>
        Memcpy((IntPtr)dest, src, size, kind);

    public static cudaError_t MemcpyAsync(
        void* dest, IntPtr src, size_t size, cudaMemcpyKind kind, cudaStream_t stream) =>
        MemcpyAsync((IntPtr)dest, src, size, kind, stream);

    public static cudaError_t Memcpy(IntPtr dest, void* src, size_t size, cudaMemcpyKind kind) =>
        Memcpy(dest, (IntPtr)src, size, kind);

    public static cudaError_t MemcpyAsync(
        IntPtr dest, void* src, size_t size, cudaMemcpyKind kind, cudaStream_t stream) =>
        MemcpyAsync(dest, (IntPtr)src, size, kind, stream);
}
