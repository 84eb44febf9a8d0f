What `Random.Shared` and an unseeded `Random` draw from.

//: HYB_DRAWS [host device]
#define HYB_DRAWS

//: hyb::random_bits hyb::random_bytes [device context]
//: needs: HYB_DRAWS HYB_NOINLINE hyb::context hyb::here_and_now
namespace hyb {
static inline __device__ unsigned long long scrambled(unsigned long long bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

static HYB_NOINLINE __device__ unsigned long long random_seed(unsigned long long salt) {
    for (unsigned long long word : here_and_now().words) salt = scrambled(salt + word);
    return salt;
}

// Each thread has a xoroshiro128** generator, which it seeds at its first draw.
static inline __device__ unsigned long long random_bits(context& ctx) {
    unsigned long long &a = ctx.random_state[0], &b = ctx.random_state[1];
    if (!(a | b)) a = random_seed(1), b = random_seed(a) | 1;
    const unsigned long long scaled = a * 5, mixed = a ^ b;
    a = (a << 24 | a >> 40) ^ mixed ^ mixed << 16;
    b = mixed << 37 | mixed >> 27;
    return (scaled << 7 | scaled >> 57) * 9;
}

static inline __device__ void random_bytes(context& ctx, unsigned char* to, int count) {
    unsigned long long bits = 0;
    for (int i = 0; i < count; i++, bits >>= 8) {
        if (i % 8 == 0) bits = random_bits(ctx);
        to[i] = (unsigned char)bits;
    }
}
}
