The C library's functions, which both toolchains have.

//: sqrt sqrtf cbrt cbrtf hypot hypotf pow powf fma fmaf fmod fmodf remainder remainderf [pure]
//: sin sinf cos cosf tan tanf asin asinf acos acosf atan atanf atan2 atan2f [pure]
//: sinh sinhf cosh coshf tanh tanhf asinh asinhf acosh acoshf atanh atanhf [pure]
//: exp expf exp2 exp2f expm1 expm1f log logf log2 log2f log10 log10f log1p log1pf logb logbf ilogb ilogbf [pure]
//: erf erff erfc erfcf tgamma tgammaf lgamma lgammaf [pure]
//: floor floorf ceil ceilf trunc truncf rint rintf nearbyint nearbyintf round roundf [pure]
//: lrint lrintf llrint llrintf lround lroundf llround llroundf [pure]
//: abs llabs fabs fabsf copysign copysignf fmin fminf fmax fmaxf fdim fdimf [pure]
//: scalbn scalbnf ldexp ldexpf nextafter nextafterf isnan isinf isfinite signbit [pure]
//: frexp frexpf modf modff remquo remquof
