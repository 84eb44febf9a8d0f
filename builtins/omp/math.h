CUDA's additions to the C library. Names that some C libraries declare too are macros here.

//: min max [device pure]
template <class A, class B> static inline auto min(A a, B b) {
    using T = decltype(a + b);
    if constexpr (std::is_floating_point_v<T>) return fmin((T)a, (T)b);
    else return (T)a < (T)b ? (T)a : (T)b;
}
template <class A, class B> static inline auto max(A a, B b) {
    using T = decltype(a + b);
    if constexpr (std::is_floating_point_v<T>) return fmax((T)a, (T)b);
    else return (T)a > (T)b ? (T)a : (T)b;
}

//: rsqrt rsqrtf __frsqrt_rn [device pure]
#define rsqrt(...) (1 / sqrt(__VA_ARGS__))
#define rsqrtf(...) (1 / sqrtf(__VA_ARGS__))
#define __frsqrt_rn(...) ((float)(1 / sqrt((double)(__VA_ARGS__))))

//: rcbrt rcbrtf [device pure]
#define rcbrt(...) (1 / cbrt(__VA_ARGS__))
#define rcbrtf(...) (1 / cbrtf(__VA_ARGS__))

//: exp10 exp10f __exp10f [device pure]
#define exp10(...) pow(10.0, __VA_ARGS__)
#define exp10f(...) powf(10.0f, __VA_ARGS__)
#define __exp10f exp10f

//: __expf __logf __log2f __log10f __sinf __cosf __tanf __powf __sqrtf [device pure]
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __powf powf
#define __sqrtf sqrtf

//: __fdividef fdividef [device pure]
static inline float __fdividef(float a, float b) { return a / b; }
static inline float fdividef(float a, float b) { return a / b; }

//: __saturatef [device pure]
static inline float __saturatef(float x) { return x >= 1 ? 1 : x > 0 ? x : 0; }

//: sincos sincosf __sincosf [device]
//: needs: hyb::same_as
namespace hyb {
template <class F> static inline void sine_and_cosine(same_as<F> x, F* sine, F* cosine) {
    *sine = sin(x), *cosine = cos(x);
}
}
#define sincos(...) hyb::sine_and_cosine(__VA_ARGS__)
#define sincosf(...) hyb::sine_and_cosine(__VA_ARGS__)
#define __sincosf hyb::sine_and_cosine

//: sinpi sinpif cospi cospif [device pure]
namespace hyb {
// The reduction is exact, so whole and half turns give exact results.
static inline double sin_pi(double x) {
    double r = remainder(x, 2);
    return sin(3.141592653589793 * (fabs(r) > 0.5 ? copysign(1, r) - r : r));
}
static inline double cos_pi(double x) { return sin(3.141592653589793 * (0.5 - fabs(remainder(x, 2)))); }
}
#define sinpi(...) hyb::sin_pi(__VA_ARGS__)
#define cospi(...) hyb::cos_pi(__VA_ARGS__)
#define sinpif(...) ((float)hyb::sin_pi(__VA_ARGS__))
#define cospif(...) ((float)hyb::cos_pi(__VA_ARGS__))

//: normcdf normcdff [device pure]
static inline double normcdf(double x) { return erfc(-x / sqrt(2.0)) / 2; }
static inline float normcdff(float x) { return (float)normcdf(x); }

//: erfinv erfinvf erfcinv erfcinvf normcdfinv normcdfinvf [device pure]
namespace hyb {
// Newton's method for x >= 0 with erf(x) = y and erfc(x) = p, on whichever of the two has not lost digits.
static inline double invert_erf(double y, double p) {
    if (!(p > 0)) return p == 0 ? INFINITY : NAN;
    double x = y < 0.5 ? y : sqrt(-log(p));
    for (int step = 0; step < 8; step++) {
        double slope = 1.1283791670955126 * exp(-x * x), tail = erfc(x);
        x += y < 0.5 ? (y - erf(x)) / slope : tail > 0 ? log(tail / p) * (tail / slope) : -0.01;
    }
    return x;
}
}
static inline double erfinv(double y) { return copysign(hyb::invert_erf(fabs(y), 1 - fabs(y)), y); }
static inline double erfcinv(double p) { return p > 1 ? -hyb::invert_erf(p - 1, 2 - p) : hyb::invert_erf(1 - p, p); }
static inline double normcdfinv(double p) { return -sqrt(2.0) * erfcinv(2 * p); }
static inline float erfinvf(float y) { return (float)erfinv(y); }
static inline float erfcinvf(float p) { return (float)erfcinv(p); }
static inline float normcdfinvf(float p) { return (float)normcdfinv(p); }
