using System;

namespace Hybridizer.Runtime.CUDAImports;

public static partial class CUDAIntrinsics
{
    /// <summary>Rounds to nearest, and is never fused or approximated, whatever the <see cref="FloatMode"/>.</summary>
    [IntrinsicFunction("__fadd_rn")]
    public static float __fadd_rn(float a, float b) => a + b;

    [IntrinsicFunction("__fsub_rn")]
    public static float __fsub_rn(float a, float b) => a - b;

    [IntrinsicFunction("__fmul_rn")]
    public static float __fmul_rn(float a, float b) => a * b;

    [IntrinsicFunction("__fdiv_rn")]
    public static float __fdiv_rn(float a, float b) => a / b;

    [IntrinsicFunction("__frcp_rn")]
    public static float __frcp_rn(float x) => 1 / x;

    [IntrinsicFunction("__fsqrt_rn")]
    public static float __fsqrt_rn(float x) => MathF.Sqrt(x);

    [IntrinsicFunction("__fmaf_rn")]
    public static float __fmaf_rn(float a, float b, float c) => MathF.FusedMultiplyAdd(a, b, c);

    /// <summary>Rounds toward zero.</summary>
    [IntrinsicFunction("__fadd_rz")]
    public static float __fadd_rz(float a, float b) => Directed<float>.Fma(a, 1, b, Rounding.TowardZero);

    [IntrinsicFunction("__fsub_rz")]
    public static float __fsub_rz(float a, float b) => Directed<float>.Fma(a, 1, -b, Rounding.TowardZero);

    [IntrinsicFunction("__fmul_rz")]
    public static float __fmul_rz(float a, float b) => Directed<float>.Multiply(a, b, Rounding.TowardZero);

    [IntrinsicFunction("__fdiv_rz")]
    public static float __fdiv_rz(float a, float b) => Directed<float>.Divide(a, b, Rounding.TowardZero);

    [IntrinsicFunction("__frcp_rz")]
    public static float __frcp_rz(float x) => Directed<float>.Divide(1, x, Rounding.TowardZero);

    [IntrinsicFunction("__fsqrt_rz")]
    public static float __fsqrt_rz(float x) => Directed<float>.Sqrt(x, Rounding.TowardZero);

    [IntrinsicFunction("__fmaf_rz")]
    public static float __fmaf_rz(float a, float b, float c) => Directed<float>.Fma(a, b, c, Rounding.TowardZero);

    /// <summary>Rounds up.</summary>
    [IntrinsicFunction("__fadd_ru")]
    public static float __fadd_ru(float a, float b) => Directed<float>.Fma(a, 1, b, Rounding.Up);

    [IntrinsicFunction("__fsub_ru")]
    public static float __fsub_ru(float a, float b) => Directed<float>.Fma(a, 1, -b, Rounding.Up);

    [IntrinsicFunction("__fmul_ru")]
    public static float __fmul_ru(float a, float b) => Directed<float>.Multiply(a, b, Rounding.Up);

    [IntrinsicFunction("__fdiv_ru")]
    public static float __fdiv_ru(float a, float b) => Directed<float>.Divide(a, b, Rounding.Up);

    [IntrinsicFunction("__frcp_ru")]
    public static float __frcp_ru(float x) => Directed<float>.Divide(1, x, Rounding.Up);

    [IntrinsicFunction("__fsqrt_ru")]
    public static float __fsqrt_ru(float x) => Directed<float>.Sqrt(x, Rounding.Up);

    [IntrinsicFunction("__fmaf_ru")]
    public static float __fmaf_ru(float a, float b, float c) => Directed<float>.Fma(a, b, c, Rounding.Up);

    /// <summary>Rounds down.</summary>
    [IntrinsicFunction("__fadd_rd")]
    public static float __fadd_rd(float a, float b) => Directed<float>.Fma(a, 1, b, Rounding.Down);

    [IntrinsicFunction("__fsub_rd")]
    public static float __fsub_rd(float a, float b) => Directed<float>.Fma(a, 1, -b, Rounding.Down);

    [IntrinsicFunction("__fmul_rd")]
    public static float __fmul_rd(float a, float b) => Directed<float>.Multiply(a, b, Rounding.Down);

    [IntrinsicFunction("__fdiv_rd")]
    public static float __fdiv_rd(float a, float b) => Directed<float>.Divide(a, b, Rounding.Down);

    [IntrinsicFunction("__frcp_rd")]
    public static float __frcp_rd(float x) => Directed<float>.Divide(1, x, Rounding.Down);

    [IntrinsicFunction("__fsqrt_rd")]
    public static float __fsqrt_rd(float x) => Directed<float>.Sqrt(x, Rounding.Down);

    [IntrinsicFunction("__fmaf_rd")]
    public static float __fmaf_rd(float a, float b, float c) => Directed<float>.Fma(a, b, c, Rounding.Down);

    [IntrinsicFunction("__dadd_rn")]
    public static double __dadd_rn(double a, double b) => a + b;

    [IntrinsicFunction("__dsub_rn")]
    public static double __dsub_rn(double a, double b) => a - b;

    [IntrinsicFunction("__dmul_rn")]
    public static double __dmul_rn(double a, double b) => a * b;

    [IntrinsicFunction("__ddiv_rn")]
    public static double __ddiv_rn(double a, double b) => a / b;

    [IntrinsicFunction("__drcp_rn")]
    public static double __drcp_rn(double x) => 1 / x;

    [IntrinsicFunction("__dsqrt_rn")]
    public static double __dsqrt_rn(double x) => Math.Sqrt(x);

    [IntrinsicFunction("__fma_rn")]
    public static double __fma_rn(double a, double b, double c) => Math.FusedMultiplyAdd(a, b, c);

    [IntrinsicFunction("__dadd_rz")]
    public static double __dadd_rz(double a, double b) => Directed<double>.Fma(a, 1, b, Rounding.TowardZero);

    [IntrinsicFunction("__dsub_rz")]
    public static double __dsub_rz(double a, double b) => Directed<double>.Fma(a, 1, -b, Rounding.TowardZero);

    [IntrinsicFunction("__dmul_rz")]
    public static double __dmul_rz(double a, double b) => Directed<double>.Multiply(a, b, Rounding.TowardZero);

    [IntrinsicFunction("__ddiv_rz")]
    public static double __ddiv_rz(double a, double b) => Directed<double>.Divide(a, b, Rounding.TowardZero);

    [IntrinsicFunction("__drcp_rz")]
    public static double __drcp_rz(double x) => Directed<double>.Divide(1, x, Rounding.TowardZero);

    [IntrinsicFunction("__dsqrt_rz")]
    public static double __dsqrt_rz(double x) => Directed<double>.Sqrt(x, Rounding.TowardZero);

    [IntrinsicFunction("__fma_rz")]
    public static double __fma_rz(double a, double b, double c) => Directed<double>.Fma(a, b, c, Rounding.TowardZero);

    [IntrinsicFunction("__dadd_ru")]
    public static double __dadd_ru(double a, double b) => Directed<double>.Fma(a, 1, b, Rounding.Up);

    [IntrinsicFunction("__dsub_ru")]
    public static double __dsub_ru(double a, double b) => Directed<double>.Fma(a, 1, -b, Rounding.Up);

    [IntrinsicFunction("__dmul_ru")]
    public static double __dmul_ru(double a, double b) => Directed<double>.Multiply(a, b, Rounding.Up);

    [IntrinsicFunction("__ddiv_ru")]
    public static double __ddiv_ru(double a, double b) => Directed<double>.Divide(a, b, Rounding.Up);

    [IntrinsicFunction("__drcp_ru")]
    public static double __drcp_ru(double x) => Directed<double>.Divide(1, x, Rounding.Up);

    [IntrinsicFunction("__dsqrt_ru")]
    public static double __dsqrt_ru(double x) => Directed<double>.Sqrt(x, Rounding.Up);

    [IntrinsicFunction("__fma_ru")]
    public static double __fma_ru(double a, double b, double c) => Directed<double>.Fma(a, b, c, Rounding.Up);

    [IntrinsicFunction("__dadd_rd")]
    public static double __dadd_rd(double a, double b) => Directed<double>.Fma(a, 1, b, Rounding.Down);

    [IntrinsicFunction("__dsub_rd")]
    public static double __dsub_rd(double a, double b) => Directed<double>.Fma(a, 1, -b, Rounding.Down);

    [IntrinsicFunction("__dmul_rd")]
    public static double __dmul_rd(double a, double b) => Directed<double>.Multiply(a, b, Rounding.Down);

    [IntrinsicFunction("__ddiv_rd")]
    public static double __ddiv_rd(double a, double b) => Directed<double>.Divide(a, b, Rounding.Down);

    [IntrinsicFunction("__drcp_rd")]
    public static double __drcp_rd(double x) => Directed<double>.Divide(1, x, Rounding.Down);

    [IntrinsicFunction("__dsqrt_rd")]
    public static double __dsqrt_rd(double x) => Directed<double>.Sqrt(x, Rounding.Down);

    [IntrinsicFunction("__fma_rd")]
    public static double __fma_rd(double a, double b, double c) => Directed<double>.Fma(a, b, c, Rounding.Down);
}
