The device's memory, for one call from Hybridizer's own runtime.

//: hyb::upstream_memory [host]
//: needs: hyb::limited hyb::upstream_tables
namespace hyb::upstream_abi {
static __global__ void run_transfers(const transfer* list, size_t count) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        for (long long at = 0; at < list[i].bytes; at++) list[i].to[at] = list[i].from[at];
}

namespace {
class backend {
    cudaStream_t stream, reader;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    bool is_pooled = true;
    void* scratch = nullptr;

    static void require(cudaError_t status) {
        if (status) cudaGetLastError(), throw status;
    }

public:
    bool is_capturing = false;

    explicit backend(void* given) : stream((cudaStream_t)given), reader(stream) {
        cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
        if (stream) cudaStreamIsCapturing(stream, &status);
        is_capturing = status != cudaStreamCaptureStatusNone;
        cudaThreadExchangeStreamCaptureMode(&mode);
    }
    ~backend() {
        if (scratch) is_pooled ? cudaFreeAsync(scratch, stream) : cudaFree(scratch);
        if (reader != stream) cudaStreamDestroy(reader);
        cudaThreadExchangeStreamCaptureMode(&mode);
    }

    // The bytes from an address to the end of its allocation, or -1.
    static long long extent(const void* at) {
        using query = int (*)(unsigned long long*, size_t*, unsigned long long);
        static const query address_range = [] {
            void* found = nullptr;
#if CUDART_VERSION >= 12050
            cudaGetDriverEntryPointByVersion("cuMemGetAddressRange", &found, 12000, cudaEnableDefault);
#else
            cudaGetDriverEntryPoint("cuMemGetAddressRange", &found, cudaEnableDefault);
#endif
            return (query)found;
        }();
        unsigned long long start, address = (unsigned long long)at;
        size_t bytes;
        int device, status = address_range ? address_range(&start, &bytes, address) : 1;
        const int no_context = 201;
        if (status == no_context && !cudaGetDevice(&device) && !cudaSetDevice(device))
            status = address_range(&start, &bytes, address);
        return status ? -1 : (long long)(start + bytes - address);
    }

    // The IntPtr overload passes device memory where an array's descriptor would be.
    static bool is_descriptor(const void* at) {
        cudaPointerAttributes attributes;
        require(cudaPointerGetAttributes(&attributes, at));
        return attributes.type == cudaMemoryTypeUnregistered;
    }

    // Gives `least` bytes, or up to `most` if the allocation has them, since each copy is slow.
    view look(const void* at, long long least, long long most, std::vector<char>& buffer) {
        buffer.resize((size_t)limited(most > least ? extent(at) : 0, least, most));
        if (is_capturing && reader == stream) require(cudaStreamCreateWithFlags(&reader, cudaStreamNonBlocking));
        require(cudaMemcpyAsync(buffer.data(), at, buffer.size(), cudaMemcpyDefault, reader));
        require(cudaStreamSynchronize(reader));
        return {buffer.data(), (long long)buffer.size()};
    }

    // Once for each call. It lasts until the kernel has ended.
    char* borrow(size_t bytes) {
        int device;
        cudaMemPool_t pool;
        unsigned long long kept = 0, wanted = 512 << 20;
        require(cudaGetDevice(&device));
        is_pooled = !cudaDeviceGetDefaultMemPool(&pool, device);
        if (!is_pooled) return cudaGetLastError(), require(cudaMalloc(&scratch, bytes)), (char*)scratch;
        // Otherwise the pool gives its memory back at every wait.
        cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept);
        if (kept < wanted) cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &wanted);
        require(cudaMallocAsync(&scratch, bytes, stream));
        return (char*)scratch;
    }

    void send(char* to, const std::vector<char>& bytes) {
        // A graph reads its source at every replay.
        const char* from = is_capturing ? (new std::vector<char>(bytes))->data() : bytes.data();
        require(cudaMemcpyAsync(to, from, bytes.size(), cudaMemcpyHostToDevice, stream));
    }

    void hand_back(const transfer* list, size_t count) {
        run_transfers<<<(unsigned)limited(count / 128, 1, 1024), 128, 0, stream>>>(list, count);
        require(cudaGetLastError());
    }

    // Lets the device write to the host's memory.
    static void* expose(void* at, size_t bytes) {
        void* mapped;
        if (!cudaHostGetDevicePointer(&mapped, at, 0)) return mapped;
        cudaGetLastError();
        require(cudaHostRegister(at, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped));
        return require(cudaHostGetDevicePointer(&mapped, at, 0)), mapped;
    }

    static void wait() { require(cudaDeviceSynchronize()); }

    // Runs a part of a call, and turns its failure into a message and a code.
    template <class Work> static int guard(std::string& message, Work work) {
        try {
            return work();
        } catch (cudaError_t status) {
            return message = cudaGetErrorString(status), status;
        }
    }
};
}
}
