//: hyb::reserve_stack hyb::check_stack [host context]
//: needs: hyb::launch hyb::refuse hyb::limited
namespace hyb {
// The driver sets a stack aside for every thread that the GPU can hold, so the default depends on its memory.
static inline int reserve_stack(launch* l, int resident_threads, size_t unchecked_bytes) {
    size_t available, current = 0;
    static thread_local size_t total = 0;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (!total) cudaMemGetInfo(&available, &total);
    if (l->stack_bytes <= 0) l->stack_bytes = (int)limited(total / 16 / resident_threads / 1024, 2, 16) * 1024;
    size_t wanted = l->stack_bytes + unchecked_bytes + 1024;  // with room for native functions
    cudaDeviceGetLimit(&current, cudaLimitStackSize);
    cudaError_t status = current < wanted ? cudaDeviceSetLimit(cudaLimitStackSize, wanted) : cudaSuccess;
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (status == cudaSuccess) return 0;
    return refuse(l, "cannot give %zu bytes of stack to each of the GPU's %d threads (%s): ask for a smaller stack",
                  wanted, resident_threads, cudaGetErrorString(status));
}
}
