cuRAND's XORWOW, on the state of Hybridizer's own runtime library. dotnet/Runtime/Device/Random has the same in C#.

//: hyb::xorwow_next hyb::xorwow_shift [device]
namespace hyb {
static inline void xorwow_shift(unsigned* v) {
    unsigned t = v[0] ^ v[0] >> 2;
    for (int i = 0; i < 4; i++) v[i] = v[i + 1];
    v[4] ^= v[4] << 4 ^ t ^ t << 1;
}

template <class State> static inline unsigned xorwow_next(State* s) {
    unsigned* v = (unsigned*)&s->v;
    xorwow_shift(v);
    return v[4] + (s->d += 362437);
}
}

//: hyb::xorwow_init hyb::xorwow_skipahead hyb::xorwow_skipahead_sequence [device]
//: needs: hyb::xorwow_shift
#include <bitset>
namespace hyb {
// Over GF(2). x^n, modulo the characteristic polynomial of the shift, tells which states add up to the one n steps on.
using xorwow_terms = std::bitset<161>;

static inline xorwow_terms xorwow_words(unsigned long long low, unsigned long long middle, unsigned long long high) {
    return xorwow_terms(low) | xorwow_terms(middle) << 64 | xorwow_terms(high) << 128;
}

static inline xorwow_terms xorwow_times(xorwow_terms a, xorwow_terms b) {
    xorwow_terms sum, modulus = xorwow_words(0x861003000060001, 0xF3C003500062121, 0x100000F0E);
    for (int i = 159; i >= 0; i--) {
        sum <<= 1;
        if (sum[160]) sum ^= modulus;
        if (b[i]) sum ^= a;
    }
    return sum;
}

static inline void xorwow_jump(unsigned* v, xorwow_terms stride, unsigned long long n) {
    xorwow_terms terms(1);
    for (; n != 0; n /= 2, stride = xorwow_times(stride, stride))
        if (n % 2) terms = xorwow_times(terms, stride);
    unsigned sum[5] = {};
    for (int i = 0; i < 160; i++, xorwow_shift(v))
        for (int word = 0; word < 5 && terms[i]; word++) sum[word] ^= v[word];
    memcpy(v, sum, sizeof sum);
}

template <class State> static inline void xorwow_skipahead(unsigned long long n, State* s) {
    s->d += 362437 * (unsigned)n;
    xorwow_jump((unsigned*)&s->v, xorwow_terms(2), n);
}

template <class State> static inline void xorwow_skipahead_sequence(unsigned long long n, State* s) {
    xorwow_jump((unsigned*)&s->v, xorwow_words(0x77BBC24826294934, 0x930052D41A87DAD0, 0x947E6DD2), n);
}

template <class State>
static inline void xorwow_init(unsigned long long seed, unsigned long long sequence, unsigned long long n, State* s) {
    unsigned low = ((unsigned)seed ^ 0xAAD26B49) * 1099087573;
    unsigned high = ((unsigned)(seed >> 32) ^ 0xF7DCEFDD) * 2591861531u;
    unsigned v[] = {123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low};
    *s = State{};
    s->d = 6615241 + low + high;
    memcpy((void*)&s->v, v, sizeof v);
    xorwow_skipahead_sequence(sequence, s);
    xorwow_skipahead(n, s);
}
}

//: hyb::xorwow_uniform hyb::xorwow_normal hyb::xorwow_normal2 hyb::xorwow_log_normal hyb::xorwow_log_normal2 [device]
//: needs: hyb::unit_interval hyb::xorwow_next
namespace hyb {
template <class State, class T> static inline void xorwow_uniform(State* s, T* out) {
    unsigned long long step = xorwow_next(s);
    if (sizeof(T) == 8) step ^= (unsigned long long)xorwow_next(s) << 21;
    *out = unit_interval<T, sizeof(T) == 8 ? 53 : 32>(step);
}

template <class State, class T> static inline void xorwow_normal2(State* s, T* x, T* y) {
    xorwow_uniform(s, x);
    xorwow_uniform(s, y);
    T radius = sqrt(-2 * log(*x)), angle = *y * (T)6.283185307179586;
    *x = radius * sin(angle);
    *y = radius * cos(angle);
}

template <class State, class T> static inline void xorwow_log_normal2(State* s, T mean, T deviation, T* x, T* y) {
    xorwow_normal2(s, x, y);
    *x = exp(mean + deviation * *x);
    *y = exp(mean + deviation * *y);
}

// The state keeps the second of a pair for the next draw of the same kind and precision.
template <class State, class T, class Draw> static inline void xorwow_one_of(State* s, int kind, T* out, Draw pair) {
    int& kept = sizeof(T) == 4 ? s->boxmuller_flag : s->boxmuller_flag_double;
    T* spare = sizeof(T) == 4 ? (T*)&s->boxmuller_extra : (T*)&s->boxmuller_extra_double;
    if (kept == kind) *out = *spare;
    else pair(out, spare);
    kept = kept == kind ? 0 : kind;
}

template <class State, class T> static inline void xorwow_normal(State* s, T* out) {
    xorwow_one_of(s, 1, out, [=](T* x, T* y) { xorwow_normal2(s, x, y); });
}

template <class State, class T> static inline void xorwow_log_normal(State* s, T mean, T deviation, T* out) {
    xorwow_one_of(s, 2, out, [=](T* x, T* y) { xorwow_log_normal2(s, mean, deviation, x, y); });
}
}
