using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports;

internal enum Rounding { TowardZero, Up, Down }

/// <summary>
/// Directed rounding for the CLR, which has none: takes the nearest result, and steps once if the exact one lies on the
/// wrong side. Kernels use native functions instead.
/// </summary>
internal static class Directed<T> where T : IFloatingPointIeee754<T>
{
    public static T Fma(T a, T b, T c, Rounding mode)
    {
        T nearest = T.FusedMultiplyAdd(a, b, c);
        if (!T.IsFinite(a) || !T.IsFinite(b) || !T.IsFinite(c)) return nearest;
        if (T.IsInfinity(nearest)) return Step(nearest, -T.Sign(nearest), mode);
        int error = (Exact(a) * Exact(b) + (Exact(c) - Exact(nearest)) * Exact(T.One)).Sign;
        // A sum that cancels exactly is -0 when rounding down.
        return error == 0 && mode == Rounding.Down ? -T.FusedMultiplyAdd(-a, b, -c) : Step(nearest, error, mode);
    }

    public static T Multiply(T a, T b, Rounding mode) => Fma(a, b, T.CopySign(T.Zero, a * b), mode);

    public static T Divide(T a, T b, Rounding mode)
    {
        T nearest = a / b;
        if (!T.IsFinite(a) || !T.IsFinite(b) || T.IsZero(b)) return nearest;
        if (T.IsInfinity(nearest)) return Step(nearest, -T.Sign(nearest), mode);
        return Step(nearest, (Exact(a) * Exact(T.One) - Exact(nearest) * Exact(b)).Sign * T.Sign(b), mode);
    }

    public static T Sqrt(T x, Rounding mode)
    {
        T nearest = T.Sqrt(x);
        if (!T.IsFinite(nearest)) return nearest;
        return Step(nearest, (Exact(x) * Exact(T.One) - Exact(nearest) * Exact(nearest)).Sign, mode);
    }

    private static T Step(T nearest, int error, Rounding mode)
    {
        bool up = mode == Rounding.Up || mode == Rounding.TowardZero && T.IsNegative(nearest);
        return up ? error > 0 ? T.BitIncrement(nearest) : nearest : error < 0 ? T.BitDecrement(nearest) : nearest;
    }

    /// <summary>The value in units of the smallest double.</summary>
    private static BigInteger Exact(T value)
    {
        double x = double.CreateChecked(value);
        if (x == 0) return 0;
        int exponent = double.ILogB(x) - 52;
        return new BigInteger(double.ScaleB(x, -exponent)) << exponent + 1074;
    }
}
