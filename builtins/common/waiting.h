For a thread that waits for another, in a `Lazy<T>` or a `SpinWait`.

//: hyb::thread_identity [device context]
//: needs: hyb::context
namespace hyb {
// No other running thread of the launch has it.
static inline __device__ long long thread_identity(context& ctx) {
#ifdef __CUDA_ARCH__
    const long long block = blockIdx.x + gridDim.x * (blockIdx.y + (long long)gridDim.y * blockIdx.z);
    return 1024 * block + threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
#else
    return (long long)&ctx;
#endif
}
}

//: hyb::wait_for_other_thread [device context]
//: needs: hyb::context hyb::peek hyb::end_thread __nanosleep
namespace hyb {
// The other thread may end with a fault. That record is across the bus, so only those that have waited long look.
static inline __device__ void wait_for_other_thread(context& ctx, int earlier_waits) {
    __nanosleep(earlier_waits < 12 ? 256 << earlier_waits : 1000000);
    if (earlier_waits >= 12 && ctx.fault && peek(&ctx.fault->claimed)) end_thread();
}
}
