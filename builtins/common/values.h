//: hyb::array [host device]
namespace hyb {
template <class T, int Rank = 1> struct array {
    T* data;
    std::conditional_t<Rank == 1, int, int[Rank]> length;
    template <class I> __host__ __device__ T& operator[](I index) const { return data[index]; }
};
}

//: hyb::covariant_array [host device]
namespace hyb {
// An array of references in checked mode, where a Circle[] that is held as a Shape[] must remember its own type.
template <class T, int Rank> struct covariant_array {
    T* data;
    std::conditional_t<Rank == 1, int, int[Rank]> length;
    long long narrower_type;
    template <class I> __host__ __device__ T& operator[](I index) const { return data[index]; }
};
}

//: hyb::object [host device]
namespace hyb {
struct object {
    long long type;
};
}

//: hyb::string [host device]
namespace hyb {
template <int Length> struct string {
    long long type;
    int length;
    unsigned short units[Length + 1];
};
}

//: hyb::delegate [host device]
//: needs: hyb::object
namespace hyb {
struct delegate {
    object* target;
    long long method;
};
}

//: hyb::bit_cast [host device pure]
namespace hyb {
template <class To, class From> static inline __host__ __device__ To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From), "the sizes differ");
    To to;
    memcpy((void*)&to, &from, sizeof to);
    return to;
}
}

//: hyb::same_as [host device]
namespace hyb {
// Keeps a parameter out of template deduction.
template <class T> using same_as = typename std::enable_if<true, T>::type;
}

//: hyb::move_many_bytes [device]
//: needs: HYB_NOINLINE hyb::move_bytes
namespace hyb {
static HYB_NOINLINE __device__ void move_many_bytes(void* to, const void* from, unsigned long long n) {
    move_bytes(to, from, n);
}
}

//: hyb::fill_many_bytes [device]
//: needs: HYB_NOINLINE hyb::fill_bytes
namespace hyb {
static HYB_NOINLINE __device__ void fill_many_bytes(void* to, unsigned char value, unsigned long long n) {
    fill_bytes(to, value, n);
}
}

//: hyb::align_up [device pure]
namespace hyb {
static inline __device__ unsigned long long* align_up(unsigned long long* address, unsigned long long alignment) {
    return (unsigned long long*)((char*)address + ((0 - (size_t)address) & (alignment - 1)));
}
}
