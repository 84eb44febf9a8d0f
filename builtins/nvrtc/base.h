What a file for NVRTC starts with, in place of the other `*` sections: NVRTC has no C or C++ library.

//: * [device]
#pragma nv_diag_suppress 177  // a static function that this program does not call
#pragma nv_diag_suppress 47   // libcu++ has its own INFINITY and NAN
#define DLL_PUBLIC
#define INFINITY __builtin_bit_cast(float, 0x7F800000)
#define NAN __builtin_bit_cast(float, 0x7FC00000)
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))

namespace std {
template <bool If, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool If, class T = void> using enable_if_t = typename enable_if<If, T>::type;
template <bool If, class Then, class Else> struct conditional { using type = Then; };
template <class Then, class Else> struct conditional<false, Then, Else> { using type = Else; };
template <bool If, class Then, class Else> using conditional_t = typename conditional<If, Then, Else>::type;
template <class T> __device__ T hyb_decayed(T);
template <class T> using decay_t = decltype(hyb_decayed(((T (*)())nullptr)()));

template <class A, class B> constexpr bool is_same_v = false;
template <class T> constexpr bool is_same_v<T, T> = true;
template <class T, class... Kinds> constexpr bool hyb_is_among = (... || is_same_v<const volatile T, const volatile Kinds>);
template <class T> constexpr bool is_void_v = hyb_is_among<T, void>;
template <class T> constexpr bool is_floating_point_v = hyb_is_among<T, float, double>;
template <class T>
constexpr bool is_unsigned_v = hyb_is_among<T, bool, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>;
template <class T>
constexpr bool is_integral_v = is_unsigned_v<T> || hyb_is_among<T, char, signed char, short, int, long, long long>;
template <class T> constexpr bool is_arithmetic_v = is_integral_v<T> || is_floating_point_v<T>;
template <class T> constexpr bool is_signed_v = is_arithmetic_v<T> && !is_unsigned_v<T>;
template <class From, class To> constexpr bool is_convertible_v = __is_convertible_to(From, To);
template <class T> constexpr bool is_pointer_v = false;
template <class T> constexpr bool is_pointer_v<T*> = true;
template <class T>
using make_unsigned_t = conditional_t<sizeof(T) == 8, unsigned long long,
                                      conditional_t<sizeof(T) == 4, unsigned, conditional_t<sizeof(T) == 2, unsigned short, unsigned char>>>;
}
