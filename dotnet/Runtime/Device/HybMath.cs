using System;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// Math functions for both float types. <see cref="Math"/> and <see cref="MathF"/> work in kernels too.
/// </summary>
public static class HybMath
{
    public static double Exp(double x) => Math.Exp(x);
    public static float Exp(float x) => MathF.Exp(x);
    public static double Log(double x) => Math.Log(x);
    public static float Log(float x) => MathF.Log(x);
    public static double Sin(double x) => Math.Sin(x);
    public static float Sin(float x) => MathF.Sin(x);
    public static double Cos(double x) => Math.Cos(x);
    public static float Cos(float x) => MathF.Cos(x);
    public static double Sqrt(double x) => Math.Sqrt(x);
    public static float Sqrt(float x) => MathF.Sqrt(x);
    public static double Floor(double x) => Math.Floor(x);
    public static float Floor(float x) => MathF.Floor(x);
    public static double Ceil(double x) => Math.Ceiling(x);
    public static float Ceil(float x) => MathF.Ceiling(x);
    public static double Abs(double x) => Math.Abs(x);
    public static float Abs(float x) => MathF.Abs(x);
    public static double Fabs(double x) => Math.Abs(x);
    public static float Fabs(float x) => MathF.Abs(x);
    public static double Pow(double x, double a) => Math.Pow(x, a);
    public static float Pow(float x, float a) => MathF.Pow(x, a);
    public static double Mod(double x, double y) => Math.IEEERemainder(x, y);
    public static float Mod(float x, float y) => MathF.IEEERemainder(x, y);
    public static double Rsqrt(double x) => CUDAIntrinsics.rsqrt(x);
    public static float Rsqrt(float x) => CUDAIntrinsics.rsqrtf(x);

    /// <summary><c>Exp(x) - 1</c>, without the loss of digits near zero.</summary>
    [IntrinsicFunction("expm1")]
    public static double Expm1(double x) =>
        Math.Abs(x) < 1e-17 ? x : Math.Abs(x) < 1 ? Math.Tanh(x / 2) * (Math.Exp(x) + 1) : Math.Exp(x) - 1;

    [IntrinsicFunction("expm1f")]
    public static float Expm1(float x) => (float)Expm1((double)x);

    /// <summary>The inverse of the complementary error function.</summary>
    [IntrinsicFunction("erfcinv")]
    public static double InvErfC(double p)
    {
        if (p > 1) return -InvErfC(2 - p);
        if (!(p > 0)) return p == 0 ? double.PositiveInfinity : double.NaN;
        double x = Math.Sqrt(-Math.Log(p));
        // Newton's method: on erf from its series near zero, and on log(erfc) from its continued fraction in the tail.
        for (int step = 0; step < 12; step++)
        {
            double sum = 0, scale = 2 / Math.Sqrt(Math.PI);
            if (p > 0.2)
            {
                for (int n = 40; n >= 0; n--) sum = (1 + sum * 2 * x * x) / (2 * n + 1);
                x += (1 - p) * Math.Exp(x * x) / scale - x * sum;
            }
            else
            {
                for (int n = 400; n > 0; n--) sum = n / 2.0 / (x + sum);
                double ratio = 0.5 / (x + sum);
                x += (Math.Log(scale * ratio) - x * x - Math.Log(p)) * ratio;
            }
        }
        return x;
    }

    [IntrinsicFunction("erfcinvf")]
    public static float InvErfC(float p) => (float)InvErfC((double)p);
}
