//: hyb::token_source [device]
namespace hyb {
// What the runtime sends for a CancellationTokenSource.
struct token_source {
    static constexpr long long cancelled = 0x7FFFFFFFFFFFFFFF;
    static constexpr int copies = 32;  // so that multiprocessors do not queue for one line of the cache
    long long class_id;
    const int* flag;  // in the host's memory
    struct {
        long long next_look;  // when to read the flag again, or `cancelled`
        char unused[120];
    } states[copies];
};
}

//: hyb::poll_token [device]
//: needs: hyb::token_source hyb::peek hyb::lane_id atomicCAS atomicExch __ffs __activemask __threadfence
namespace hyb {
static inline __device__ bool poll_token(void* image) {
    token_source* source = (token_source*)image;
#ifdef __CUDA_ARCH__
    // The flag is across the bus, and a million threads may ask. So a few look every 200 us, and tell the rest.
    unsigned multiprocessor;
    asm("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    long long* own = &source->states[multiprocessor % token_source::copies].next_look;
    long long next = peek(own), now;
    if (next == token_source::cancelled) return true;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (now < next || __ffs(__activemask()) - 1 != lane_id()) return false;
    const long long found = atomicCAS((unsigned long long*)own, next, now + 200000);
    if (found != next || !peek(source->flag)) return found == token_source::cancelled;
    for (auto& state : source->states) atomicExch((unsigned long long*)&state.next_look, token_source::cancelled);
    __threadfence();
    return true;
#else
    return source->states[0].next_look == token_source::cancelled || peek(source->flag);
#endif
}
}
