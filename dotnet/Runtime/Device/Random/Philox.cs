using System;

namespace Hybridizer.Runtime.CUDAImports.curand_device;

/// <summary>
/// The counter-based Philox 4x32-10 generator, with cuRAND's sequences. Seeding and skipping are cheap.
/// </summary>
public struct curandStatePhilox4_32_10
{
    private ulong key, counterLow, counterHigh;
    private uint out0, out1, out2, out3, used;
    private SpareNormals spare;

    /// <summary>Starts <paramref name="offset"/> draws into a subsequence. Subsequences are 2^66 draws apart.</summary>
    public static void curand_init(ulong seed, ulong subsequence, ulong offset, out curandStatePhilox4_32_10 state)
    {
        state = default;
        state.key = seed;
        state.counterHigh = subsequence;
        skipahead(offset, ref state);
    }

    public static void skipahead(ulong n, ref curandStatePhilox4_32_10 state)
    {
        uint position = state.used + (uint)(n % 4);
        state.used = position % 4;
        state.Advance(n / 4 + position / 4);
    }

    public static void skipahead_sequence(ulong n, ref curandStatePhilox4_32_10 state)
    {
        state.counterHigh += n;
        state.Advance(0);
    }

    /// <summary>32 random bits.</summary>
    public uint curand()
    {
        uint result = used == 0 ? out0 : used == 1 ? out1 : used == 2 ? out2 : out3;
        used = (used + 1) % 4;
        if (used == 0) Advance(1);
        return result;
    }

    /// <summary>Uniform in (0, 1], from one draw.</summary>
    public double curand_uniform_double() => (curand() + 1.0) / (1L << 32);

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

    private void Advance(ulong blocks)
    {
        counterLow += blocks;
        if (counterLow < blocks) counterHigh++;
        uint a = (uint)counterLow, b = (uint)(counterLow >> 32), c = (uint)counterHigh, d = (uint)(counterHigh >> 32);
        uint k0 = (uint)key, k1 = (uint)(key >> 32);
        for (int round = 0; round < 10; round++, k0 += 0x9E3779B9, k1 += 0xBB67AE85)
        {
            ulong p = 0xD2511F53UL * a, q = 0xCD9E8D57UL * c;
            (a, b, c, d) = ((uint)(q >> 32) ^ b ^ k0, (uint)q, (uint)(p >> 32) ^ d ^ k1, (uint)p);
        }
        (out0, out1, out2, out3) = (a, b, c, d);
    }
}
