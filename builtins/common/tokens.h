//: hyb::token_source [device]
namespace hyb {
// What the runtime sends for a CancellationTokenSource.
struct token_source {
    long long class_id;
    const int* flag;      // in the host's memory
    long long next_look;  // at the flag, or `cancelled`
    static constexpr long long cancelled = 0x7FFFFFFFFFFFFFFF;
};
}

//: hyb::is_cancelled [device]
//: needs: hyb::token_source hyb::peek hyb::lane_id atomicCAS atomicExch __ffs __activemask
namespace hyb {
static inline __device__ bool is_cancelled(void* image) {
    token_source* source = (token_source*)image;
#ifdef __CUDA_ARCH__
    // The flag is across the bus, and a million threads may ask. So one looks every 100 us, and tells the rest.
    const long long next = peek(&source->next_look);
    if (next == token_source::cancelled) return true;
    long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (now < next || __ffs(__activemask()) - 1 != lane_id()) return false;
    auto* shared = (unsigned long long*)&source->next_look;
    if (atomicCAS(shared, next, now + 100000) != (unsigned long long)next || !peek(source->flag)) return false;
    atomicExch(shared, token_source::cancelled);
    return true;
#else
    return source->next_look == token_source::cancelled || peek(source->flag);
#endif
}
}
