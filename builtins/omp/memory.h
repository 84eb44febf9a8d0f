//: hyb::load_unaligned [device reads]
namespace hyb {
template <class T> static inline T load_unaligned(const T* at) {
    T value;
    memcpy((void*)&value, (const void*)at, sizeof value);
    return value;
}
}

//: hyb::store_unaligned [device]
//: needs: hyb::same_as
namespace hyb {
template <class T> static inline void store_unaligned(T* at, same_as<T> value) {
    memcpy((void*)at, &value, sizeof value);
}
}

//: hyb::peek [device]
//: needs: hyb::as_atomic
namespace hyb {
// Sees other threads' stores, but orders nothing.
template <class T> static inline T peek(const T* at) { return as_atomic(at).load(std::memory_order_relaxed); }
}

//: hyb::load_volatile [device]
//: needs: hyb::as_atomic
namespace hyb {
template <class T> static inline T load_volatile(const T* at) { return as_atomic(at).load(std::memory_order_acquire); }
}

//: hyb::store_volatile [device]
//: needs: hyb::same_as hyb::as_atomic
namespace hyb {
template <class T> static inline void store_volatile(T* at, same_as<T> value) {
    as_atomic(at).store(value, std::memory_order_release);
}
}

//: hyb::move_bytes [device]
namespace hyb {
static inline void move_bytes(void* to, const void* from, unsigned long long n) {
    if (n) memmove(to, from, n);
}
}

//: hyb::fill_bytes [device]
namespace hyb {
static inline void fill_bytes(void* to, unsigned char value, unsigned long long n) {
    if (n) memset(to, value, n);
}
}

//: hyb::load_read_only [device reads]
namespace hyb {
template <class T> static inline T load_read_only(const T* at) { return *at; }
}

//: hyb::block_memory [host device]
namespace hyb {
[[maybe_unused]] static thread_local char* block_memory;
}

//: hyb::shared [device pure lane]
//: needs: hyb::block_memory
namespace hyb {
template <class T> static inline T* shared(int offset) { return (T*)(block_memory + offset); }
}
