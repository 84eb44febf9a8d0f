using System;

namespace Hybridizer.Runtime.CUDAImports.curand_device;

/// <summary>Turns raw draws into the values that cuRAND makes of them.</summary>
internal static class Distributions
{
    private const float Step32 = 1f / (1L << 32);
    private const double Step53 = 1.0 / (1L << 53);

    public static float Uniform(uint bits) => bits * Step32 + Step32 / 2;

    public static double Uniform(uint low, uint high) => (low ^ (long)high << 21) * Step53 + Step53 / 2;

    /// <summary>The Box-Muller transform.</summary>
    public static float2 Normal(uint radius, uint turn)
    {
        float angle = Uniform(turn) * MathF.Tau;
        return MathF.Sqrt(-2 * MathF.Log(Uniform(radius))) * new float2(MathF.Sin(angle), MathF.Cos(angle));
    }

    public static double2 Normal(uint radiusLow, uint radiusHigh, uint turnLow, uint turnHigh)
    {
        double angle = Uniform(turnLow, turnHigh) * Math.Tau;
        return Math.Sqrt(-2 * Math.Log(Uniform(radiusLow, radiusHigh))) * new double2(Math.Sin(angle), Math.Cos(angle));
    }

    public static float2 Exp(float2 pair) => new(MathF.Exp(pair.x), MathF.Exp(pair.y));

    public static double2 Exp(double2 pair) => new(Math.Exp(pair.x), Math.Exp(pair.y));
}

/// <summary>The unused second halves of the last pairs of normal draws.</summary>
internal struct SpareNormals
{
    private double wide;
    private float narrow;
    private bool hasWide, hasNarrow;

    public bool Take(out float value)
    {
        (bool had, value, hasNarrow) = (hasNarrow, narrow, false);
        return had;
    }

    public bool Take(out double value)
    {
        (bool had, value, hasWide) = (hasWide, wide, false);
        return had;
    }

    public float Split(float2 pair)
    {
        (narrow, hasNarrow) = (pair.y, true);
        return pair.x;
    }

    public double Split(double2 pair)
    {
        (wide, hasWide) = (pair.y, true);
        return pair.x;
    }
}
