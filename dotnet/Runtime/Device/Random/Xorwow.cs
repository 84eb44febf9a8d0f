using System;

namespace Hybridizer.Runtime.CUDAImports.curand_device;

/// <summary>Marsaglia's XORWOW generator, with the sequences of cuRAND's default state.</summary>
public struct curandStateXORWOW_t
{
    private const uint Increment = 362437;

    private uint counter, v0, v1, v2, v3, v4;
    private SpareNormals spare;

    /// <summary>Starts <paramref name="offset"/> draws into a subsequence. Subsequences are 2^67 draws apart.</summary>
    public static void curand_init(ulong seed, ulong subsequence, ulong offset, out curandStateXORWOW_t state)
    {
        uint low = ((uint)seed ^ 0xAAD26B49) * 1099087573, high = ((uint)(seed >> 32) ^ 0xF7DCEFDD) * 2591861531;
        state = default;
        state.counter = 6615241 + low + high;
        (state.v0, state.v1, state.v2) = (123456789 + low, 362436069 ^ low, 521288629 + high);
        (state.v3, state.v4) = (88675123 ^ high, 5783321 + low);
        skipahead_sequence(subsequence, ref state);
        skipahead(offset, ref state);
    }

    public static void skipahead(ulong n, ref curandStateXORWOW_t state)
    {
        state.counter += Increment * (uint)n;
        if (n != 0) state.Jump(Polynomial.OneDraw.Power(n));
    }

    public static void skipahead_sequence(ulong n, ref curandStateXORWOW_t state)
    {
        if (n != 0) state.Jump(Polynomial.OneSubsequence.Power(n));
    }

    /// <summary>32 random bits.</summary>
    public uint curand()
    {
        Shift();
        counter += Increment;
        return v4 + counter;
    }

    /// <summary>Uniform in (0, 1], from two draws.</summary>
    public double curand_uniform_double() => Distributions.Uniform(curand(), curand());

    /// <summary>Uniform in (0, 1].</summary>
    public float curand_uniform() => Distributions.Uniform(curand());

    /// <summary>
    /// Normal, with mean 0 and deviation 1. Draws come in pairs, and the second is kept for the next call.
    /// </summary>
    public float curand_normal() => spare.Take(out float kept) ? kept : spare.Split(curand_normal2());
    public double curand_normal_double() => spare.Take(out double kept) ? kept : spare.Split(curand_normal2_double());
    public float2 curand_normal2() => Distributions.Normal(curand(), curand());
    public double2 curand_normal2_double() => Distributions.Normal(curand(), curand(), curand(), curand());

    public float curand_log_normal(float mean, float stdev) => MathF.Exp(mean + stdev * curand_normal());
    public double curand_log_normal_double(double mean, double stdev) =>
        Math.Exp(mean + stdev * curand_normal_double());
    public float2 curand_log_normal2(float mean, float stdev) => Distributions.Exp(mean + stdev * curand_normal2());
    public double2 curand_log_normal2_double(double mean, double stdev) =>
        Distributions.Exp(mean + stdev * curand_normal2_double());

    private void Shift()
    {
        uint t = v0 ^ v0 >> 2;
        (v0, v1, v2, v3, v4) = (v1, v2, v3, v4, v4 ^ v4 << 4 ^ t ^ t << 1);
    }

    /// <summary>Shift is linear over GF(2), so any number of them is a sum of the next 160 states.</summary>
    private void Jump(Polynomial terms)
    {
        uint s0 = 0, s1 = 0, s2 = 0, s3 = 0, s4 = 0;
        for (int i = 0; i < Polynomial.Degree; i++, Shift())
            if (terms[i]) (s0, s1, s2, s3, s4) = (s0 ^ v0, s1 ^ v1, s2 ^ v2, s3 ^ v3, s4 ^ v4);
        (v0, v1, v2, v3, v4) = (s0, s1, s2, s3, s4);
    }

    /// <summary>
    /// A polynomial over GF(2), modulo the characteristic polynomial of Shift; x^n stands for n shifts.
    /// </summary>
    private readonly struct Polynomial(ulong low, ulong middle, ulong high)
    {
        public const int Degree = 160;

        private readonly ulong low = low, middle = middle, high = high;

        public static Polynomial OneDraw => new(2, 0, 0);
        public static Polynomial OneSubsequence => new(0x77BBC24826294934, 0x930052D41A87DAD0, 0x947E6DD2);
        private static Polynomial Modulus => new(0x861003000060001, 0xF3C003500062121, 0x100000F0E);

        public bool this[int i] => ((i < 64 ? low : i < 128 ? middle : high) >> i & 1) != 0;

        public Polynomial Power(ulong n)
        {
            Polynomial result = this;
            for (int bit = 62 - CUDAIntrinsics.__clzll((long)n); bit >= 0; bit--)
            {
                result = result.Times(result);
                if ((n >> bit & 1) != 0) result = result.Times(this);
            }
            return result;
        }

        private Polynomial Plus(Polynomial other) => new(low ^ other.low, middle ^ other.middle, high ^ other.high);

        private Polynomial Times(Polynomial other)
        {
            Polynomial sum = default;
            for (int i = Degree - 1; i >= 0; i--)
            {
                sum = new(sum.low << 1, sum.middle << 1 | sum.low >> 63, sum.high << 1 | sum.middle >> 63);
                if (sum[Degree]) sum = sum.Plus(Modulus);
                if (other[i]) sum = sum.Plus(this);
            }
            return sum;
        }
    }
}
