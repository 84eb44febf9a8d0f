The C library's functions, which both toolchains have.

//: sqrt sqrtf cbrt cbrtf hypot hypotf pow powf fma fmaf fmod fmodf remainder remainderf [host device pure]
//: sin sinf cos cosf tan tanf asin asinf acos acosf atan atanf atan2 atan2f [host device pure]
//: sinh sinhf cosh coshf tanh tanhf asinh asinhf acosh acoshf atanh atanhf [host device pure]
//: exp expf exp2 exp2f expm1 expm1f log logf log2 log2f log10 log10f log1p log1pf logb logbf ilogb ilogbf [host device pure]
//: erf erff erfc erfcf tgamma tgammaf lgamma lgammaf [host device pure]
//: floor floorf ceil ceilf trunc truncf rint rintf nearbyint nearbyintf round roundf [host device pure]
//: lrint lrintf llrint llrintf lround lroundf llround llroundf [host device pure]
//: abs llabs fabs fabsf copysign copysignf fmin fminf fmax fmaxf fdim fdimf [host device pure]
//: scalbn scalbnf ldexp ldexpf nextafter nextafterf isnan isinf isfinite signbit [host device pure]
//: frexp frexpf modf modff remquo remquof [host device]
