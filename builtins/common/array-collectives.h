//: hyb::collective_arguments hyb::collective_value hyb::collective_count [host device]
namespace hyb {
struct collective_arguments {
    void *items, *values, *results, *result_values;
    const int* count_at;
    const void *initial, *op;
    int count, k;
};

template <class T> static inline T collective_value(const void* at) {
    T value;
    memcpy((void*)&value, at, sizeof value);
    return value;
}

static inline __device__ int collective_count(const int* at, int most) {
    int count = at ? *at : most;
    return count < 0 ? 0 : count < most ? count : most;
}
}

//: hyb::collective_sum hyb::collective_min hyb::collective_max [device]
//: needs: hyb::max
namespace hyb {
template <class T> struct collective_sum {
    __device__ T operator()(T a, T b) const { return (T)(a + b); }
};

template <class T> struct collective_min {
    __device__ T operator()(T a, T b) const {
        if constexpr (std::is_floating_point_v<T>) return hyb::min(a, b);
        else return b < a ? b : a;
    }
};

template <class T> struct collective_max {
    __device__ T operator()(T a, T b) const {
        if constexpr (std::is_floating_point_v<T>) return hyb::max(a, b);
        else return b > a ? b : a;
    }
};
}

//: hyb::collective_bits [host device]
namespace hyb {
template <class T>
using collective_bits = std::conditional_t<
    sizeof(T) == 8, unsigned long long,
    std::conditional_t<sizeof(T) == 4, unsigned, std::conditional_t<sizeof(T) == 2, unsigned short, unsigned char>>>;
}

//: hyb::collective_rank [device]
//: needs: hyb::bit_cast hyb::collective_bits
namespace hyb {
// A key's place in the order: that of the numbers, with each NaN at the end that its sign names.
template <class Key> static inline __device__ collective_bits<Key> collective_rank(Key key) {
    using Bits = collective_bits<Key>;
    Bits bits = bit_cast<Bits>(key), sign = (Bits)(1ULL << (8 * sizeof key - 1));
    if constexpr (std::is_floating_point_v<Key>) return bits > sign ? ~bits : bits | sign;
    else return std::is_signed_v<Key> ? bits ^ sign : bits;
}
}
