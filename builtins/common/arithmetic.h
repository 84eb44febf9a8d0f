//: hyb::saturate [host device pure]
namespace hyb {
// .NET's conversion: toward zero, clamped to the range, and 0 for NaN.
template <class I, class F> static inline __host__ __device__ I saturate(F x) {
    constexpr bool is_signed = std::is_signed_v<I>;
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(F) == 4 && sizeof(I) == 4) return is_signed ? (I)__float2int_rz(x) : (I)__float2uint_rz(x);
    else if constexpr (sizeof(F) == 4) return x != x ? 0 : is_signed ? (I)__float2ll_rz(x) : (I)__float2ull_rz(x);
    else if constexpr (sizeof(I) == 4) return x != x ? 0 : is_signed ? (I)__double2int_rz(x) : (I)__double2uint_rz(x);
    else return x != x ? 0 : is_signed ? (I)__double2ll_rz(x) : (I)__double2ull_rz(x);
#else
    constexpr I highest = (I)(~std::make_unsigned_t<I>(0) >> int(is_signed)), lowest = (I)~highest;
    return x != x ? 0 : x <= (F)lowest ? lowest : x >= (F)highest ? highest : (I)x;
#endif
}
}

//: hyb::integer_sqrt [device pure]
namespace hyb {
// (int)Math.Sqrt(n), which is 0 for a negative n.
static inline __device__ int integer_sqrt(int n) {
#ifdef __CUDA_ARCH__
    // The estimate is within 0.02 of the root, so rounding it gives the answer or one more.
    unsigned square = n < 0 ? 0 : n;
    float estimate;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"((float)square));
    unsigned root = __float2uint_rn(estimate);
    return root - (root * root > square);
#else
    return n < 0 ? 0 : (int)sqrt((double)n);
#endif
}
}

//: hyb::small_integer_sqrt [device pure]
namespace hyb {
// The same for n below 2^21, where the root of n + 0.5 is further from any integer than the estimate is from that root.
static inline __device__ int small_integer_sqrt(int n) {
    float root = (n < 0 ? 0 : n) + 0.5f;
#ifdef __CUDA_ARCH__
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(root));
    return (int)root;
#else
    return (int)sqrtf(root);
#endif
}
}

//: hyb::shl [host device pure]
namespace hyb {
template <class T> static inline __host__ __device__ T shl(T x, int n) {
#ifdef __CUDA_ARCH__
    if (sizeof(T) == 4) return (T)__funnelshift_l(0, (unsigned)x, n);  // masks the count for free
#endif
    return (T)((std::make_unsigned_t<T>)x << (n & (8 * sizeof(T) - 1)));
}
}

//: hyb::shr [host device pure]
namespace hyb {
template <class T> static inline __host__ __device__ T shr(T x, int n) {
#ifdef __CUDA_ARCH__
    if (sizeof(T) == 4) return (T)__funnelshift_r((unsigned)x, std::is_signed_v<T> ? (int)x >> 31 : 0, n);
#endif
    return x >> (n & (8 * sizeof(T) - 1));
}
}

//: hyb::in_32_bits [host device pure]
namespace hyb {
// Costs no instruction. Keeps nvcc from negating in 16 bits, where ptxas makes (short)-x 32768 for x = -32768.
static inline __host__ __device__ int in_32_bits(int x) {
#ifdef __CUDA_ARCH__
    asm("" : "+r"(x));
#endif
    return x;
}
}

//: hyb::rem [host device pure]
namespace hyb {
static inline __host__ __device__ float rem(float a, float b) { return fmodf(a, b); }
static inline __host__ __device__ double rem(double a, double b) { return fmod(a, b); }
}

//: hyb::add_overflows [device pure]
//: needs: hyb::same_as
namespace hyb {
template <class T> static inline __device__ bool add_overflows(T a, same_as<T> b) {
    T sum = (T)((std::make_unsigned_t<T>)a + (std::make_unsigned_t<T>)b);
    if constexpr (std::is_signed_v<T>) return ((a ^ sum) & (b ^ sum)) < 0;
    else return sum < a;
}
}

//: hyb::sub_overflows [device pure]
//: needs: hyb::same_as
namespace hyb {
template <class T> static inline __device__ bool sub_overflows(T a, same_as<T> b) {
    if constexpr (std::is_signed_v<T>) return ((a ^ b) & (a ^ (T)((std::make_unsigned_t<T>)a - b))) < 0;
    else return a < b;
}
}

//: hyb::mul_overflows [device pure]
//: needs: hyb::same_as __mul64hi
namespace hyb {
template <class T> static inline __device__ bool mul_overflows(T a, same_as<T> b) {
    if constexpr (sizeof(T) == 4 && std::is_signed_v<T>) return (long long)a * b != (int)((long long)a * b);
    else if constexpr (sizeof(T) == 4) return (unsigned long long)a * b >> 32 != 0;
    else if constexpr (std::is_signed_v<T>) return __mul64hi(a, b) != (long long)((unsigned long long)a * b) >> 63;
    else return __umul64hi(a, b) != 0;
}
}

//: hyb::imax hyb::imin [host device pure]
namespace hyb {
template <class T> static inline __host__ __device__ T imax(T a, T b) { return a > b ? a : b; }
template <class T> static inline __host__ __device__ T imin(T a, T b) { return a < b ? a : b; }
}

//: hyb::max hyb::min [device pure]
//: needs: hyb::same_as
namespace hyb {
// As Math.Max and Math.Min: NaN wins, and -0 is below +0. In PTX, since nvcc folds fmax and fmin of zeros wrongly.
template <class F> static inline __device__ F max(F a, same_as<F> b) {
#ifdef __CUDA_ARCH__
    F result;
    if constexpr (sizeof(F) == 8) asm("max.f64 %0, %1, %2;" : "=d"(result) : "d"(a), "d"(b));
    else if constexpr (__CUDA_ARCH__ < 800) asm("max.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    else asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return (sizeof(F) == 8 || __CUDA_ARCH__ < 800) && (a != a || b != b) ? (F)NAN : result;
#else
    return a == b ? (signbit(a) ? b : a) : a > b || a != a ? a : b;
#endif
}

template <class F> static inline __device__ F min(F a, same_as<F> b) {
#ifdef __CUDA_ARCH__
    F result;
    if constexpr (sizeof(F) == 8) asm("min.f64 %0, %1, %2;" : "=d"(result) : "d"(a), "d"(b));
    else if constexpr (__CUDA_ARCH__ < 800) asm("min.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    else asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return (sizeof(F) == 8 || __CUDA_ARCH__ < 800) && (a != a || b != b) ? (F)NAN : result;
#else
    return a == b ? (signbit(a) ? a : b) : a < b || a != a ? a : b;
#endif
}
}

//: hyb::exponent_of [device pure]
namespace hyb {
// As Math.ILogB. C leaves the results for zero and NaN open.
template <class F> static inline __device__ int exponent_of(F x) {
    return x == 0 ? -2147483647 - 1 : x != x ? 2147483647 : ilogb(x);
}
}

//: hyb::trailing_zeros [device pure]
//: needs: __ffsll
namespace hyb {
template <class T> static inline __device__ int trailing_zeros(T x) {
#ifdef __CUDA_ARCH__
    return sizeof(T) == 4 ? __clz(__brev((unsigned)x)) : __clzll(__brevll(x));
#else
    return x ? __ffsll(x) - 1 : 8 * (int)sizeof(T);
#endif
}
}

//: hyb::floor_log2 [device pure]
//: needs: __clz
namespace hyb {
template <class T> static inline __device__ int floor_log2(T x) {
    return sizeof(T) == 4 ? 31 - __clz((int)x | 1) : 63 - __clzll(x | 1);
}
}

//: hyb::rotate_left hyb::rotate_right [device pure]
namespace hyb {
template <class T> static inline __device__ T rotate_left(T x, int n) {
#ifdef __CUDA_ARCH__
    if (sizeof(T) == 4) return __funnelshift_l((unsigned)x, (unsigned)x, n);
#endif
    return x << (n & (8 * sizeof(T) - 1)) | x >> ((0u - n) & (8 * sizeof(T) - 1));
}
template <class T> static inline __device__ T rotate_right(T x, int n) { return rotate_left(x, (int)(0u - n)); }
}
