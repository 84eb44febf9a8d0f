//: hyb::as_atomic [device]
namespace hyb {
template <class T> static inline std::atomic<T>& as_atomic(const T* at) { return *(std::atomic<T>*)at; }
}

//: hyb::atomic_update [device]
//: needs: hyb::as_atomic
namespace hyb {
template <class T, class F> static inline T atomic_update(T* at, F change) {
    T old = as_atomic(at).load();
    while (!as_atomic(at).compare_exchange_weak(old, (T)change(old))) {}
    return old;
}
}

//: atomicAdd [device]
//: needs: hyb::same_as hyb::as_atomic hyb::atomic_update
template <class T> static inline T atomicAdd(T* at, hyb::same_as<T> value) {
    if constexpr (std::is_integral_v<T>) return hyb::as_atomic(at).fetch_add(value);
    else return hyb::atomic_update(at, [=](T old) { return old + value; });
}

//: atomicSub [device]
//: needs: hyb::same_as hyb::as_atomic
template <class T> static inline T atomicSub(T* at, hyb::same_as<T> value) {
    return hyb::as_atomic(at).fetch_sub(value);
}

//: atomicExch [device]
//: needs: hyb::same_as hyb::as_atomic
template <class T> static inline T atomicExch(T* at, hyb::same_as<T> value) {
    return hyb::as_atomic(at).exchange(value);
}

//: atomicAnd [device]
//: needs: hyb::same_as hyb::as_atomic
template <class T> static inline T atomicAnd(T* at, hyb::same_as<T> value) {
    return hyb::as_atomic(at).fetch_and(value);
}

//: atomicOr [device]
//: needs: hyb::same_as hyb::as_atomic
template <class T> static inline T atomicOr(T* at, hyb::same_as<T> value) { return hyb::as_atomic(at).fetch_or(value); }

//: atomicXor [device]
//: needs: hyb::same_as hyb::as_atomic
template <class T> static inline T atomicXor(T* at, hyb::same_as<T> value) {
    return hyb::as_atomic(at).fetch_xor(value);
}

//: atomicMin [device]
//: needs: hyb::same_as hyb::atomic_update
template <class T> static inline T atomicMin(T* at, hyb::same_as<T> value) {
    return hyb::atomic_update(at, [=](T old) { return value < old ? value : old; });
}

//: atomicMax [device]
//: needs: hyb::same_as hyb::atomic_update
template <class T> static inline T atomicMax(T* at, hyb::same_as<T> value) {
    return hyb::atomic_update(at, [=](T old) { return value > old ? value : old; });
}

//: atomicInc [device]
//: needs: hyb::atomic_update
static inline unsigned atomicInc(unsigned* at, unsigned limit) {
    return hyb::atomic_update(at, [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}

//: atomicDec [device]
//: needs: hyb::atomic_update
static inline unsigned atomicDec(unsigned* at, unsigned limit) {
    return hyb::atomic_update(at, [=](unsigned old) { return old == 0 || old > limit ? limit : old - 1; });
}

//: atomicCAS [device]
//: needs: hyb::same_as hyb::as_atomic
template <class T> static inline T atomicCAS(T* at, hyb::same_as<T> expected, hyb::same_as<T> value) {
    hyb::as_atomic(at).compare_exchange_strong(expected, value);
    return expected;
}

//: __threadfence __threadfence_system [device]
static inline void __threadfence() { std::atomic_thread_fence(std::memory_order_seq_cst); }
static inline void __threadfence_system() { __threadfence(); }

//: __threadfence_block [device]
// The threads of a block take turns on one core.
static inline void __threadfence_block() { std::atomic_signal_fence(std::memory_order_seq_cst); }

//: __ldg [device reads]
template <class T> static inline T __ldg(const T* at) { return *at; }
