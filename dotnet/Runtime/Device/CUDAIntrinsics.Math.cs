using System;
using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports;

public static partial class CUDAIntrinsics
{
    /// <summary>The hardware's approximation, like its neighbors here. A CPU computes the precise function.</summary>
    [IntrinsicFunction("__expf")]
    public static float __expf(float x) => MathF.Exp(x);

    [IntrinsicFunction("__exp10f")]
    public static float __exp10f(float x) => MathF.Pow(10, x);

    [IntrinsicFunction("__logf")]
    public static float __logf(float x) => MathF.Log(x);

    [IntrinsicFunction("__log2f")]
    public static float __log2f(float x) => MathF.Log2(x);

    [IntrinsicFunction("__log10f")]
    public static float __log10f(float x) => MathF.Log10(x);

    [IntrinsicFunction("__sinf")]
    public static float __sinf(float x) => MathF.Sin(x);

    [IntrinsicFunction("__cosf")]
    public static float __cosf(float x) => MathF.Cos(x);

    [IntrinsicFunction("__tanf")]
    public static float __tanf(float x) => MathF.Tan(x);

    [IntrinsicFunction("__powf")]
    public static float __powf(float x, float y) => MathF.Pow(x, y);

    [IntrinsicFunction("__fdividef")]
    public static float __fdividef(float x, float y) => x / y;

    [IntrinsicFunction("__sincosf")]
    public static void __sincosf(float x, out float sin, out float cos) => (sin, cos) = MathF.SinCos(x);

    /// <summary>Clamps to [0, 1]; NaN gives 0.</summary>
    [IntrinsicFunction("__saturatef")]
    public static float __saturatef(float x) => x >= 1 ? 1 : x > 0 ? x : 0;

    /// <summary>The reciprocal of the square root, within 2 units in the last place.</summary>
    [IntrinsicFunction("rsqrtf")]
    public static float rsqrtf(float x) => 1 / MathF.Sqrt(x);

    [IntrinsicFunction("rsqrt")]
    public static double rsqrt(double x) => 1 / Math.Sqrt(x);

    /// <summary>The difference if it is positive, otherwise 0.</summary>
    [IntrinsicFunction("fdimf")]
    public static float fdimf(float x, float y) => x <= y ? 0 : x - y;

    [IntrinsicFunction("fdim")]
    public static double fdim(double x, double y) => x <= y ? 0 : x - y;

    [IntrinsicFunction("__float2int_rn")]
    public static int __float2int_rn(float x) => int.CreateSaturating(MathF.Round(x));

    [IntrinsicFunction("__float2int_rz")]
    public static int __float2int_rz(float x) => int.CreateSaturating(x);

    [IntrinsicFunction("__float2int_ru")]
    public static int __float2int_ru(float x) => int.CreateSaturating(MathF.Ceiling(x));

    [IntrinsicFunction("__float2int_rd")]
    public static int __float2int_rd(float x) => int.CreateSaturating(MathF.Floor(x));

    [IntrinsicFunction("__float_as_int")]
    public static int __float_as_int(float x) => BitConverter.SingleToInt32Bits(x);

    [IntrinsicFunction("__float_as_uint")]
    public static uint __float_as_uint(float x) => BitConverter.SingleToUInt32Bits(x);

    [IntrinsicFunction("__int_as_float")]
    public static float __int_as_float(int x) => BitConverter.Int32BitsToSingle(x);

    [IntrinsicFunction("__uint_as_float")]
    public static float __uint_as_float(uint x) => BitConverter.UInt32BitsToSingle(x);

    [IntrinsicFunction("__double_as_longlong")]
    public static long __double_as_longlong(double x) => BitConverter.DoubleToInt64Bits(x);

    [IntrinsicFunction("__longlong_as_double")]
    public static double __longlong_as_double(long x) => BitConverter.Int64BitsToDouble(x);

    [IntrinsicFunction("__popc")]
    public static int __popc(uint x) => BitOperations.PopCount(x);

    [IntrinsicFunction("__popcll")]
    public static int __popcll(ulong x) => BitOperations.PopCount(x);

    [IntrinsicFunction("__clz")]
    public static int __clz(int x) => BitOperations.LeadingZeroCount((uint)x);

    [IntrinsicFunction("__clzll")]
    public static int __clzll(long x) => BitOperations.LeadingZeroCount((ulong)x);

    /// <summary>The position of the lowest set bit, counted from 1; 0 if there is none.</summary>
    [IntrinsicFunction("__ffs")]
    public static int __ffs(int x) => __ffsll(x);

    [IntrinsicFunction("__ffsll")]
    public static int __ffsll(long x) => x == 0 ? 0 : BitOperations.TrailingZeroCount(x) + 1;

    /// <summary>The bits in reverse order.</summary>
    [IntrinsicFunction("__brev")]
    public static uint __brev(uint x) => (uint)(__brevll(x) >> 32);

    [IntrinsicFunction("__brevll")]
    public static ulong __brevll(ulong x)
    {
        ulong reversed = 0;
        for (int i = 0; i < 64; i++) reversed = reversed << 1 | x >> i & 1;
        return reversed;
    }

    /// <summary>Picks four of the eight bytes of <c>y:x</c>, one for each hex digit of the selector.</summary>
    [IntrinsicFunction("__byte_perm")]
    public static uint __byte_perm(uint x, uint y, uint selector)
    {
        ulong bytes = (ulong)y << 32 | x;
        uint result = 0;
        for (int i = 0; i < 4; i++) result |= (uint)(byte)(bytes >> 8 * (int)(selector >> 4 * i & 7)) << 8 * i;
        return result;
    }

    /// <summary>The high half of the product.</summary>
    [IntrinsicFunction("__mulhi")]
    public static int __mulhi(int x, int y) => (int)((long)x * y >> 32);

    [IntrinsicFunction("__umulhi")]
    public static uint __umulhi(uint x, uint y) => (uint)((ulong)x * y >> 32);

    [IntrinsicFunction("__mul64hi")]
    public static long __mul64hi(long x, long y) => Math.BigMul(x, y, out _);

    [IntrinsicFunction("__umul64hi")]
    public static ulong __umul64hi(ulong x, ulong y) => Math.BigMul(x, y, out _);
}
