//: hyb::word_of
namespace hyb {
template <class T> using word_of =
    std::conditional_t<sizeof(T) == 8, unsigned long long, std::conditional_t<sizeof(T) == 4, unsigned, unsigned short>>;
}

//: hyb::is_private
namespace hyb {
// The hardware has no atomics on a thread's own stack, and needs none. nvcc folds this test where it knows the space.
static inline __device__ bool is_private(const void* at) { return __isLocal(at); }

template <class T> static inline __device__ T replace_private(T* at, same_as<T> value) {
    T old = *at;
    *at = value;
    return old;
}
}

//: hyb::atomic_cas
namespace hyb {
// Compares bits, for any scalar or pointer.
template <class T> static inline __device__ T atomic_cas(T* at, same_as<T> expected, same_as<T> value) {
    using W = word_of<T>;
    if constexpr (sizeof(T) == 1) {
        if (is_private(at)) return replace_private(at, *at == expected ? value : *at);
        W* pair = (W*)((char*)at - (size_t)at % 2);
        for (int shift = (size_t)at % 2 * 8;;) {
            W seen = peek(pair), changed = (W)((seen & ~(255 << shift)) | (unsigned char)value << shift);
            T old = bit_cast<T>((unsigned char)(seen >> shift));
            if (old != expected || atomicCAS(pair, seen, changed) == seen) return old;
        }
    } else {
        if (is_private(at)) return replace_private(at, *(W*)at == bit_cast<W>(expected) ? value : *at);
        return bit_cast<T>(atomicCAS((W*)at, bit_cast<W>(expected), bit_cast<W>(value)));
    }
}
}

//: hyb::atomic_exchange
namespace hyb {
template <class T> static inline __device__ T atomic_exchange(T* at, same_as<T> value) {
    if (is_private(at)) return replace_private(at, value);
    if constexpr (sizeof(T) >= 4) return bit_cast<T>(atomicExch((word_of<T>*)at, bit_cast<word_of<T>>(value)));
    else for (;;) if (T old = peek(at); atomic_cas(at, old, value) == old) return old;
}
}

//: hyb::atomic_add
namespace hyb {
template <class T> static inline __device__ T atomic_add(T* at, same_as<T> value) {
    using W = std::conditional_t<std::is_integral_v<T>, word_of<T>, T>;
    return is_private(at) ? replace_private(at, (T)((W)*at + (W)value)) : (T)atomicAdd((W*)at, (W)value);
}
}

//: hyb::atomic_and hyb::atomic_or hyb::atomic_xor
namespace hyb {
template <class T> static inline __device__ T atomic_and(T* at, same_as<T> value) {
    return is_private(at) ? replace_private(at, *at & value) : (T)atomicAnd((word_of<T>*)at, (word_of<T>)value);
}
template <class T> static inline __device__ T atomic_or(T* at, same_as<T> value) {
    return is_private(at) ? replace_private(at, *at | value) : (T)atomicOr((word_of<T>*)at, (word_of<T>)value);
}
template <class T> static inline __device__ T atomic_xor(T* at, same_as<T> value) {
    return is_private(at) ? replace_private(at, *at ^ value) : (T)atomicXor((word_of<T>*)at, (word_of<T>)value);
}
}
