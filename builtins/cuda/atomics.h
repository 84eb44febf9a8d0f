//: hyb::word_of [device]
namespace hyb {
template <class T>
using word_of = std::conditional_t<sizeof(T) == 8, unsigned long long,
                                   std::conditional_t<sizeof(T) == 4, unsigned, unsigned short>>;
}

//: hyb::atomically [device]
namespace hyb {
// The hardware has no atomics on a thread's own stack, and needs none: there, changed(old) is simply stored.
// nvcc folds the tests where it knows the space, and the round trips keep it from warning about the dead branches.
// Their first halves are PTX: nvcc takes __cvta_generic_to_shared(at) as proof that `at` is shared on every path.
template <class W, class Atomic, class Change>
static __forceinline__ __device__ W atomically(W* at, Atomic atomic, Change changed) {
    size_t address;
    if (__isGlobal(at)) {
        asm("cvta.to.global.u64 %0, %1;" : "=l"(address) : "l"(at));
        return atomic((W*)__cvta_global_to_generic(address));
    }
    if (__isShared(at)) {
        asm("cvta.to.shared.u64 %0, %1;" : "=l"(address) : "l"(at));
        return atomic((W*)__cvta_shared_to_generic(address));
    }
    W old = *at;
    *at = changed(old);
    return old;
}
}

//: hyb::atomic_cas [device]
//: needs: hyb::bit_cast hyb::same_as hyb::peek hyb::word_of hyb::atomically hyb::testable
namespace hyb {
// Compares bits, for any scalar or pointer.
template <class T> static inline __device__ T atomic_cas(T* at, same_as<T> expected, same_as<T> value) {
    using W = word_of<T>;
    if constexpr (sizeof(T) == 1) {
        at = testable(at);
        if (__isLocal(at)) {
            T old = *at;
            if (old == expected) *at = value;
            return old;
        }
        W* pair = (W*)((char*)at - (size_t)at % 2);
        for (int shift = (size_t)at % 2 * 8;;) {
            W seen = peek(pair), changed = (W)((seen & ~(255 << shift)) | (unsigned char)value << shift);
            T old = bit_cast<T>((unsigned char)(seen >> shift));
            if (old != expected || atomic_cas(pair, seen, changed) == seen) return old;
        }
    } else {
        W e = bit_cast<W>(expected), v = bit_cast<W>(value);
        return bit_cast<T>(
            atomically((W*)at, [=](W* p) { return atomicCAS(p, e, v); }, [=](W old) { return old == e ? v : old; }));
    }
}
}

//: hyb::atomic_exchange [device]
//: needs: hyb::bit_cast hyb::same_as hyb::peek hyb::word_of hyb::atomically hyb::atomic_cas
namespace hyb {
template <class T> static inline __device__ T atomic_exchange(T* at, same_as<T> value) {
    if constexpr (sizeof(T) >= 4) {
        using W = word_of<T>;
        W v = bit_cast<W>(value);
        return bit_cast<T>(atomically((W*)at, [=](W* p) { return atomicExch(p, v); }, [=](W) { return v; }));
    } else {
        for (;;)
            if (T old = peek(at); atomic_cas(at, old, value) == old) return old;
    }
}
}

//: hyb::atomic_add [device]
//: needs: hyb::same_as hyb::word_of hyb::atomically
namespace hyb {
template <class T> static inline __device__ T atomic_add(T* at, same_as<T> value) {
    using W = std::conditional_t<std::is_integral_v<T>, word_of<T>, T>;
    return (T)atomically((W*)at, [=](W* p) { return atomicAdd(p, (W)value); }, [=](W old) { return old + (W)value; });
}
}

//: hyb::atomic_and hyb::atomic_or hyb::atomic_xor [device]
//: needs: hyb::same_as hyb::atomically
namespace hyb {
template <class T> static inline __device__ T atomic_and(T* at, same_as<T> value) {
    return atomically(at, [=](T* p) { return atomicAnd(p, value); }, [=](T old) { return old & value; });
}
template <class T> static inline __device__ T atomic_or(T* at, same_as<T> value) {
    return atomically(at, [=](T* p) { return atomicOr(p, value); }, [=](T old) { return old | value; });
}
template <class T> static inline __device__ T atomic_xor(T* at, same_as<T> value) {
    return atomically(at, [=](T* p) { return atomicXor(p, value); }, [=](T old) { return old ^ value; });
}
}

//: hyb::atomic_inc hyb::atomic_dec [device]
//: needs: hyb::atomically
namespace hyb {
static inline __device__ unsigned atomic_inc(unsigned* at, unsigned limit) {
    return atomically(at, [=](unsigned* p) { return atomicInc(p, limit); },
                      [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}
static inline __device__ unsigned atomic_dec(unsigned* at, unsigned limit) {
    return atomically(at, [=](unsigned* p) { return atomicDec(p, limit); },
                      [=](unsigned old) { return old == 0 || old > limit ? limit : old - 1; });
}
}
