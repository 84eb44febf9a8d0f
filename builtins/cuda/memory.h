//: hyb::load_unaligned [device reads]
namespace hyb {
template <class T> static inline __device__ T load_unaligned(const T* at) {
    if ((size_t)at % alignof(T) == 0) return *at;
    T value;
    for (size_t i = 0; i < sizeof(T); i++) ((char*)&value)[i] = ((const char*)at)[i];
    return value;
}
}

//: hyb::store_unaligned [device]
//: needs: hyb::same_as
namespace hyb {
template <class T> static inline __device__ void store_unaligned(T* at, same_as<T> value) {
    if ((size_t)at % alignof(T) == 0) *at = value;
    else for (size_t i = 0; i < sizeof(T); i++) ((char*)at)[i] = ((const char*)&value)[i];
}
}

//: hyb::peek [device]
namespace hyb {
// Sees other threads' stores, but orders nothing.
template <class T> static inline __device__ T peek(const T* at) { return *(const volatile T*)at; }
}

//: hyb::load_volatile [device]
//: needs: hyb::peek
namespace hyb {
template <class T> static inline __device__ T load_volatile(const T* at) {
    T value = peek(at);
    __threadfence();
    return value;
}
}

//: hyb::store_volatile [device]
//: needs: hyb::same_as
namespace hyb {
template <class T> static inline __device__ void store_volatile(T* at, same_as<T> value) {
    __threadfence();
    *(volatile T*)at = value;
}
}

//: hyb::move_bytes [device]
namespace hyb {
template <class T> static inline __device__ void move_units(T* to, const T* from, unsigned long long n) {
    if ((size_t)to - (size_t)from >= n * sizeof(T)) for (unsigned long long i = 0; i < n; i++) to[i] = from[i];
    else while (n--) to[n] = from[n];
}

static inline __device__ void move_bytes(void* to, const void* from, unsigned long long n) {
    if (((size_t)to | (size_t)from | n) % 4 == 0) move_units((int*)to, (const int*)from, n / 4);
    else move_units((char*)to, (const char*)from, n);
}
}

//: hyb::fill_bytes [device]
namespace hyb {
static inline __device__ void fill_bytes(void* to, unsigned char value, unsigned long long n) {
    if (((size_t)to | n) % 4 == 0)
        for (unsigned long long i = 0; i < n / 4; i++) ((unsigned*)to)[i] = value * 0x01010101u;
    else for (unsigned long long i = 0; i < n; i++) ((unsigned char*)to)[i] = value;
}
}

//: hyb::testable [device pure]
namespace hyb {
// For __isGlobal and its kin. nvcc 13.0 stops with "Broken function found" if it sees that they test a class's byte field.
template <class T> static __forceinline__ __device__ T* testable(T* at) {
    if constexpr (sizeof(T) == 1) asm("" : "+l"(at));
    return at;
}
}

//: hyb::load_read_only [device reads]
//: needs: hyb::testable
namespace hyb {
// __ldg for any type, in the widest pieces that its alignment allows. Only global memory has this cache.
template <class T> static inline __device__ T load_read_only(const T* at) {
    using narrow = std::conditional_t<alignof(T) == 4, int, std::conditional_t<alignof(T) == 2, short, char>>;
    using unit = std::conditional_t<alignof(T) >= 16, int4, std::conditional_t<alignof(T) == 8, long long, narrow>>;
    if (!__isGlobal(testable(at))) return *at;
    T value;
    for (size_t i = 0; i < sizeof(T) / sizeof(unit); i++) ((unit*)&value)[i] = __ldg((const unit*)at + i);
    return value;
}
}

//: hyb::shared [device pure lane]
namespace hyb {
template <class T> static inline __device__ T* shared(int offset) {
    extern __shared__ __align__(16) char block_memory[];
    return (T*)(block_memory + offset);
}
}

//: hyb::shared_at [device pure]
namespace hyb {
// start + index in shared memory, whose addresses have only 32 bits.
template <class T> static __forceinline__ __device__ T* shared_at(T* start, unsigned index) {
    return (T*)__cvta_shared_to_generic((unsigned)__cvta_generic_to_shared(start) + index * (unsigned)sizeof(T));
}
}
