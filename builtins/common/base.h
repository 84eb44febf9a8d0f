//: * [host device]
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <type_traits>

#ifdef _WIN32
#define HYB_EXPORT extern "C" __declspec(dllexport)
#else
#define HYB_EXPORT extern "C" __attribute__((visibility("default")))
#endif

//: DLL_PUBLIC [host device]
#ifndef DLL_PUBLIC  // for headers that were written for Hybridizer
#ifdef _WIN32
#define DLL_PUBLIC __declspec(dllexport)
#else
#define DLL_PUBLIC __attribute__((visibility("default")))
#endif
#endif

//: HYB_NOINLINE [host device]
#if defined(__CUDACC__)
#define HYB_NOINLINE __noinline__
#elif defined(_MSC_VER)
#define HYB_NOINLINE __declspec(noinline)
#elif defined(__clang__)
#define HYB_NOINLINE __attribute__((noinline))
#else
#define HYB_NOINLINE __attribute__((noipa))
#endif

//: threadIdx blockIdx blockDim gridDim [device pure lane]
//: warpSize [device pure]
//: memcpy memset [host device]

//: HYB_UNROLL HYB_ROLLED [device]
#ifdef __CUDACC__
#define HYB_UNROLL _Pragma("unroll")
#define HYB_ROLLED _Pragma("unroll 1")
#else
#define HYB_UNROLL
#define HYB_ROLLED
#endif

//: HYB_NO_UNROLL [device]
#ifdef __CUDACC__
#define HYB_NO_UNROLL _Pragma("unroll 1")
#else
#define HYB_NO_UNROLL
#endif
