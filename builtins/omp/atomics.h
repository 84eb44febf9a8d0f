//: hyb::atomic_cas [device]
//: needs: hyb::same_as atomicCAS
namespace hyb {
template <class T> static inline T atomic_cas(T* at, same_as<T> expected, same_as<T> value) {
    return atomicCAS(at, expected, value);
}
}

//: hyb::atomic_exchange [device]
//: needs: hyb::same_as atomicExch
namespace hyb {
template <class T> static inline T atomic_exchange(T* at, same_as<T> value) { return atomicExch(at, value); }
}

//: hyb::atomic_add [device]
//: needs: hyb::same_as atomicAdd
namespace hyb {
template <class T> static inline T atomic_add(T* at, same_as<T> value) { return atomicAdd(at, value); }
}

//: hyb::atomic_and hyb::atomic_or hyb::atomic_xor [device]
//: needs: hyb::same_as atomicAnd atomicOr atomicXor
namespace hyb {
template <class T> static inline T atomic_and(T* at, same_as<T> value) { return atomicAnd(at, value); }
template <class T> static inline T atomic_or(T* at, same_as<T> value) { return atomicOr(at, value); }
template <class T> static inline T atomic_xor(T* at, same_as<T> value) { return atomicXor(at, value); }
}

//: hyb::atomic_inc hyb::atomic_dec [device]
//: needs: atomicInc atomicDec
namespace hyb {
static inline unsigned atomic_inc(unsigned* at, unsigned limit) { return atomicInc(at, limit); }
static inline unsigned atomic_dec(unsigned* at, unsigned limit) { return atomicDec(at, limit); }
}
