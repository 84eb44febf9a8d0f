//: hyb::wait_for_earlier_step [device]
namespace hyb {
// The runtime lets a step start while the kernel before it is still ending, which saves a quarter of a small launch.
static __forceinline__ __device__ void wait_for_earlier_step() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
}

//: hyb::take_memory hyb::give_memory hyb::on_host hyb::stream_captures hyb::wait_and_read [host]
//: needs: hyb::launch hyb::run
namespace hyb {
static inline void* take_memory(const launch* l, size_t bytes) {
    void* memory = nullptr;
    if (cudaMallocAsync(&memory, bytes, (cudaStream_t)l->stream) == cudaSuccess) return memory;
    cudaGetLastError();
    return nullptr;
}

static inline void give_memory(const launch* l, void* memory) { cudaFreeAsync(memory, (cudaStream_t)l->stream); }

// Windows maps the host's memory to another address on the device.
static inline void* on_host(void* mapped) {
    cudaPointerAttributes about = {};
    return cudaPointerGetAttributes(&about, mapped) == cudaSuccess && about.hostPointer ? about.hostPointer : mapped;
}

static inline bool stream_captures(const launch* l) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaStreamIsCapturing((cudaStream_t)l->stream, &status);
    return status != cudaStreamCaptureStatusNone;
}

static inline int wait_and_read(launch* l, void* to, const void* from, size_t bytes) {
    cudaError_t status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, (cudaStream_t)l->stream);
    return checked(l, status ? status : cudaStreamSynchronize((cudaStream_t)l->stream));
}
}
