Sobol's sequences as cuRAND draws them, on the states of Hybridizer's runtime library, which have other layouts.
A distribution stores its value, so that the pointer's type chooses the precision.

//: hyb::unit_interval [device]
namespace hyb {
// The middle of one of 2^Bits equal steps between 0 and 1.
template <class T, int Bits> static inline __device__ T unit_interval(unsigned long long step) {
    return (T)step * (T)(1.0 / (1ull << Bits)) + (T)(0.5 / (1ull << Bits));
}
}

//: hyb::sobol_init hyb::sobol_skipahead hyb::sobol_next [device]
//: needs: __ffsll
namespace hyb {
// The point of an index is the scramble, xor the direction of each bit in the index's Gray code.
template <class State> static inline __device__ void sobol_skipahead(unsigned long long n, State* s) {
    auto directions = (const decltype(s->x)*)&s->direction_vectors;
    auto next = (decltype(s->i))(s->i + n), changed = s->i ^ next;
    for (changed ^= changed >> 1; changed != 0; changed &= changed - 1) s->x ^= directions[__ffsll(changed) - 1];
    s->i = next;
}

template <class State> static inline __device__ auto sobol_next(State* s) {
    auto point = s->x;
    sobol_skipahead(1, s);
    return point;
}

// A scrambled state has the scramble between its point and its directions.
template <class Directions, class W, class State>
static inline __device__ void sobol_init(Directions directions, W scramble, W offset, State* s) {
    W start[] = {0, scramble, scramble};
    memcpy((void*)s, start, sizeof *s - sizeof directions);
    memcpy((void*)&s->direction_vectors, &directions, sizeof directions);
    sobol_skipahead(offset, s);
}
template <class Directions, class W, class State>
static inline __device__ void sobol_init(Directions directions, W offset, State* s) {
    sobol_init(directions, (W)0, offset, s);
}
}

//: hyb::sobol_uniform hyb::sobol_normal hyb::sobol_log_normal [device]
//: needs: hyb::unit_interval hyb::sobol_next erfcinv
namespace hyb {
// A float takes the top 32 bits of a point, and a double up to 53.
template <class T, class State> constexpr int sobol_bits = sizeof(T) == 8 && sizeof(State::x) == 8 ? 53 : 32;

template <class State, class T> static inline __device__ void sobol_uniform(State* s, T* out) {
    constexpr int bits = sobol_bits<T, State>;
    unsigned long long step = sobol_next(s) >> (8 * sizeof s->x - bits);
    *out = sizeof(T) == 8 && bits == 32 ? (T)((step + 1.0) / (1ull << 32)) : unit_interval<T, bits>(step);
}

// The upper half is mirrored, which keeps the tail precise.
template <class State, class T> static inline __device__ void sobol_normal(State* s, T* out) {
    constexpr int bits = sobol_bits<T, State>;
    unsigned long long step = sobol_next(s) >> (8 * sizeof s->x - bits);
    bool upper = step > 1ull << (bits - 1);
    T tail = 2 * unit_interval<T, bits>(upper ? (1ull << bits) - 1 - step : step);
    T distance = sizeof(T) == 4 ? erfcinvf((float)tail) : (T)erfcinv((double)tail);
    *out = (T)1.4142135623730951 * (upper ? distance : -distance);
}

template <class State, class T> static inline __device__ void sobol_log_normal(State* s, T mean, T deviation, T* out) {
    sobol_normal(s, out);
    *out = exp(mean + deviation * *out);
}
}
