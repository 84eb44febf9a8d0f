//: hyb::atomic_min hyb::atomic_max [device]
//: needs: hyb::bit_cast hyb::same_as hyb::max hyb::peek hyb::atomically hyb::atomic_cas atomicMin atomicMax
namespace hyb {
// For floats, as Math.Min and Math.Max. A value that changes nothing costs one load.
template <bool Max, class T> static inline __device__ T atomic_extreme(T* at, T value) {
    if constexpr (std::is_integral_v<T>) {
        auto atomic = [=](T* p) { return Max ? atomicMax(p, value) : atomicMin(p, value); };
#ifdef __CUDACC__
        return atomically(at, atomic, [=](T old) { return (value > old) == Max ? value : old; });
#else
        return atomic(at);
#endif
    } else {
        using bits = std::conditional_t<sizeof(T) == 4, int, long long>;
        for (T old = peek(at);;) {
            T wanted = Max ? hyb::max(old, value) : hyb::min(old, value);
            if (old != old || bit_cast<bits>(wanted) == bit_cast<bits>(old)) return old;
            T seen = atomic_cas(at, old, wanted);
            if (bit_cast<bits>(seen) == bit_cast<bits>(old)) return old;
            old = seen;
        }
    }
}
template <class T> static inline __device__ T atomic_min(T* at, same_as<T> value) {
    return atomic_extreme<false>(at, value);
}
template <class T> static inline __device__ T atomic_max(T* at, same_as<T> value) {
    return atomic_extreme<true>(at, value);
}
}

//: hyb::interlocked_add hyb::interlocked_increment hyb::interlocked_decrement [device]
//: needs: hyb::same_as hyb::atomic_add
namespace hyb {
// .NET returns the new value, where CUDA returns the old.
template <class T> static inline __device__ T interlocked_add(T* at, same_as<T> value) {
    return (T)((std::make_unsigned_t<T>)atomic_add(at, value) + value);
}
template <class T> static inline __device__ T interlocked_increment(T* at) { return interlocked_add(at, (T)1); }
template <class T> static inline __device__ T interlocked_decrement(T* at) { return interlocked_add(at, (T)-1); }
}

//: hyb::fenced [device]
namespace hyb {
// Locks are built from exchanges, so those order other accesses. The CPU's atomics already do.
template <class F> static inline __device__ auto fenced(F operation) -> decltype(operation()) {
#ifdef __CUDA_ARCH__
    __threadfence();
    auto result = operation();
    __threadfence();
    return result;
#else
    return operation();
#endif
}
}

//: hyb::interlocked_exchange [device]
//: needs: hyb::same_as hyb::atomic_exchange hyb::fenced
namespace hyb {
template <class T> static inline __device__ T interlocked_exchange(T* at, same_as<T> value) {
    return fenced([=] { return atomic_exchange(at, value); });
}
}

//: hyb::interlocked_compare_exchange [device]
//: needs: hyb::same_as hyb::atomic_cas hyb::fenced
namespace hyb {
template <class T>
static inline __device__ T interlocked_compare_exchange(T* at, same_as<T> value, same_as<T> expected) {
    return fenced([=] { return atomic_cas(at, expected, value); });
}
}

//: hyb::atomic_apply [device]
//: needs: hyb::bit_cast hyb::same_as hyb::peek hyb::atomic_cas
namespace hyb {
// Gives the new value. It compares bits, so that a NaN ends the loop too.
template <class T, class Op> static inline __device__ T atomic_apply(T* at, same_as<T> value, Op op) {
    for (T old = peek(at);;) {
        T wanted = op(old, value), seen = atomic_cas(at, old, wanted);
        using bits = std::conditional_t<sizeof(T) == 4, int, long long>;
        if (bit_cast<bits>(seen) == bit_cast<bits>(old)) return wanted;
        old = seen;
    }
}
}
