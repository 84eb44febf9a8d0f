using System;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>An IEEE 16-bit float that uses the GPU's instructions. Each operation rounds once, to nearest.</summary>
public readonly struct half : IEquatable<half>
{
    public half(float value) => Bits = Narrow(value);

    private half(ushort bits, bool _) => Bits = bits;

    public ushort Bits { get; }

    /// <summary>1 or -1 for an infinity, otherwise 0.</summary>
    public int IsInfinite => float.IsInfinity(this) ? Bits >= 0x8000 ? -1 : 1 : 0;

    public bool IsNan => float.IsNaN(this);

    public static half FromBits(ushort bits) => new(bits, true);
    public static half float2half(float value) => new(value);
    public static explicit operator half(float value) => new(value);
    public static implicit operator float(half value) => Widen(value.Bits);

    public static half operator -(half a) => FromBits((ushort)(a.Bits ^ 0x8000));
    public static half operator +(half a, half b) => FromBits(Add(a.Bits, b.Bits));
    public static half operator -(half a, half b) => FromBits(Subtract(a.Bits, b.Bits));
    public static half operator *(half a, half b) => FromBits(Multiply(a.Bits, b.Bits));
    public static half operator /(half a, half b) => new((float)a / (float)b);
    public static bool operator ==(half a, half b) => (float)a == (float)b;
    public static bool operator !=(half a, half b) => (float)a != (float)b;
    public static bool operator <(half a, half b) => (float)a < (float)b;
    public static bool operator >(half a, half b) => (float)a > (float)b;
    public static bool operator <=(half a, half b) => (float)a <= (float)b;
    public static bool operator >=(half a, half b) => (float)a >= (float)b;

    public static explicit operator half(Half value) => FromBits(BitConverter.HalfToUInt16Bits(value));
    public static explicit operator Half(half value) => BitConverter.UInt16BitsToHalf(value.Bits);

    public static half __hneg(half a) => -a;
    public static half __hfma(half a, half b, half c) => FromBits(Fma(a.Bits, b.Bits, c.Bits));

    /// <summary>Clamps the result to [0, 1], as do the others that end in <c>_sat</c>.</summary>
    public static half __hfma_sat(half a, half b, half c) => __hfma(a, b, c).Saturated;
    public static half __hadd_sat(half a, half b) => (a + b).Saturated;
    public static half __hsub_sat(half a, half b) => (a - b).Saturated;
    public static half __hmul_sat(half a, half b) => (a * b).Saturated;

    /// <summary>Also true if either is NaN, as are the others that end in <c>u</c>.</summary>
    public static bool __hequ(half a, half b) => !(a < b || a > b);
    public static bool __hneu(half a, half b) => a != b;
    public static bool __hleu(half a, half b) => !(a > b);
    public static bool __hgeu(half a, half b) => !(a < b);
    public static bool __hltu(half a, half b) => !(a >= b);
    public static bool __hgtu(half a, half b) => !(a <= b);

    internal half Saturated => new(CUDAIntrinsics.__saturatef(this));

    public bool Equals(half other) => ((float)this).Equals(other);
    public override bool Equals(object? obj) => obj is half other && Equals(other);
    public override int GetHashCode() => ((float)this).GetHashCode();
    public override string ToString() => ((float)this).ToString();

    [IntrinsicFunction("hyb::half_from_float")]
    private static ushort Narrow(float x) => BitConverter.HalfToUInt16Bits((Half)x);

    [IntrinsicFunction("hyb::half_to_float")]
    private static float Widen(ushort bits) => (float)BitConverter.UInt16BitsToHalf(bits);

    // A float has more than twice the digits, so rounding through it gives the same result as rounding once.
    [IntrinsicFunction("hyb::half_add")]
    private static ushort Add(ushort a, ushort b) => Narrow(Widen(a) + Widen(b));

    [IntrinsicFunction("hyb::half_subtract")]
    private static ushort Subtract(ushort a, ushort b) => Narrow(Widen(a) - Widen(b));

    [IntrinsicFunction("hyb::half_multiply")]
    private static ushort Multiply(ushort a, ushort b) => Narrow(Widen(a) * Widen(b));

    [IntrinsicFunction("hyb::half_fma")]
    private static ushort Fma(ushort a, ushort b, ushort c) =>
        BitConverter.HalfToUInt16Bits((Half)((double)Widen(a) * Widen(b) + Widen(c)));
}
