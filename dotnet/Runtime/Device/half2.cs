using System;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>Two <see cref="half"/> values in one word, which the GPU works on with one instruction.</summary>
public readonly struct half2 : IEquatable<half2>
{
    public half2(half lo, half hi) => Bits = lo.Bits | (uint)hi.Bits << 16;
    public half2(half both) : this(both, both) { }
    public half2(float lo, float hi) : this(new half(lo), new half(hi)) { }
    public half2(float both) : this(new half(both)) { }
    public half2(float2 pair) : this(pair.x, pair.y) { }

    public uint Bits { get; private init; }
    public half lo => half.FromBits((ushort)Bits);
    public half hi => half.FromBits((ushort)(Bits >> 16));
    public float lo_float => lo;
    public float hi_float => hi;

    public static half2 FromBits(uint bits) => new() { Bits = bits };
    public static implicit operator float2(half2 pair) => new(pair.lo, pair.hi);

    public half2 swap() => new(hi, lo);
    public static half2 __lows2half2(half2 a, half2 b) => new(a.lo, b.lo);
    public static half2 __highs2half2(half2 a, half2 b) => new(a.hi, b.hi);
    public static half2 __low2half2(half2 a) => new(a.lo);
    public static half2 __high2half2(half2 a) => new(a.hi);

    public static half2 operator -(half2 a) => FromBits(a.Bits ^ 0x8000_8000);
    public static half2 operator +(half2 a, half2 b) => FromBits(Add(a.Bits, b.Bits));
    public static half2 operator -(half2 a, half2 b) => FromBits(Subtract(a.Bits, b.Bits));
    public static half2 operator *(half2 a, half2 b) => FromBits(Multiply(a.Bits, b.Bits));
    public static half2 operator /(half2 a, half2 b) => new(a.lo / b.lo, a.hi / b.hi);
    public static half2 __hneg2(half2 a) => -a;
    public static half2 __hfma2(half2 a, half2 b, half2 c) => FromBits(Fma(a.Bits, b.Bits, c.Bits));
    public static half2 __hfma2_sat(half2 a, half2 b, half2 c) => __hfma2(a, b, c).Saturated;
    public static half2 __hadd2_sat(half2 a, half2 b) => (a + b).Saturated;
    public static half2 __hsub2_sat(half2 a, half2 b) => (a - b).Saturated;
    public static half2 __hmul2_sat(half2 a, half2 b) => (a * b).Saturated;

    /// <summary>True if it holds for both halves, as are the orderings.</summary>
    public static bool operator ==(half2 a, half2 b) => a.lo == b.lo && a.hi == b.hi;
    public static bool operator !=(half2 a, half2 b) => !(a == b);
    public static bool operator <(half2 a, half2 b) => a.lo < b.lo && a.hi < b.hi;
    public static bool operator >(half2 a, half2 b) => a.lo > b.lo && a.hi > b.hi;
    public static bool operator <=(half2 a, half2 b) => a.lo <= b.lo && a.hi <= b.hi;
    public static bool operator >=(half2 a, half2 b) => a.lo >= b.lo && a.hi >= b.hi;

    /// <summary>1 in each half where the comparison holds, otherwise 0. Those with a <c>u</c> hold for NaN.</summary>
    public static half2 __heq2(half2 a, half2 b) => Flags(a.lo == b.lo, a.hi == b.hi);
    public static half2 __hle2(half2 a, half2 b) => Flags(a.lo <= b.lo, a.hi <= b.hi);
    public static half2 __hge2(half2 a, half2 b) => Flags(a.lo >= b.lo, a.hi >= b.hi);
    public static half2 __hlt2(half2 a, half2 b) => Flags(a.lo < b.lo, a.hi < b.hi);
    public static half2 __hgt2(half2 a, half2 b) => Flags(a.lo > b.lo, a.hi > b.hi);
    public static half2 __hne2(half2 a, half2 b) => Flags(!half.__hequ(a.lo, b.lo), !half.__hequ(a.hi, b.hi));
    public static half2 __hequ2(half2 a, half2 b) => Flags(half.__hequ(a.lo, b.lo), half.__hequ(a.hi, b.hi));
    public static half2 __hneu2(half2 a, half2 b) => Flags(half.__hneu(a.lo, b.lo), half.__hneu(a.hi, b.hi));
    public static half2 __hleu2(half2 a, half2 b) => Flags(half.__hleu(a.lo, b.lo), half.__hleu(a.hi, b.hi));
    public static half2 __hgeu2(half2 a, half2 b) => Flags(half.__hgeu(a.lo, b.lo), half.__hgeu(a.hi, b.hi));
    public static half2 __hltu2(half2 a, half2 b) => Flags(half.__hltu(a.lo, b.lo), half.__hltu(a.hi, b.hi));
    public static half2 __hgtu2(half2 a, half2 b) => Flags(half.__hgtu(a.lo, b.lo), half.__hgtu(a.hi, b.hi));
    public static half2 __hisnan2(half2 a) => Flags(a.lo.IsNan, a.hi.IsNan);

    public bool Equals(half2 other) => lo.Equals(other.lo) && hi.Equals(other.hi);
    public override bool Equals(object? obj) => obj is half2 other && Equals(other);
    public override int GetHashCode() => HashCode.Combine(lo, hi);
    public override string ToString() => $"({lo}, {hi})";

    private half2 Saturated => new(lo.Saturated, hi.Saturated);

    private static half2 Flags(bool lo, bool hi) => FromBits((lo ? 0x3C00u : 0) | (hi ? 0x3C00_0000u : 0));

    [IntrinsicFunction("hyb::half2_add")]
    private static uint Add(uint a, uint b) =>
        new half2(FromBits(a).lo + FromBits(b).lo, FromBits(a).hi + FromBits(b).hi).Bits;

    [IntrinsicFunction("hyb::half2_subtract")]
    private static uint Subtract(uint a, uint b) =>
        new half2(FromBits(a).lo - FromBits(b).lo, FromBits(a).hi - FromBits(b).hi).Bits;

    [IntrinsicFunction("hyb::half2_multiply")]
    private static uint Multiply(uint a, uint b) =>
        new half2(FromBits(a).lo * FromBits(b).lo, FromBits(a).hi * FromBits(b).hi).Bits;

    [IntrinsicFunction("hyb::half2_fma")]
    private static uint Fma(uint a, uint b, uint c)
    {
        half2 x = FromBits(a), y = FromBits(b), z = FromBits(c);
        return new half2(half.__hfma(x.lo, y.lo, z.lo), half.__hfma(x.hi, y.hi, z.hi)).Bits;
    }
}
