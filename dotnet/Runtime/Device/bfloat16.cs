using System;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>The upper 16 bits of a float. Each operation rounds once, to nearest.</summary>
public readonly struct bfloat16 : IEquatable<bfloat16>
{
    public bfloat16(float value) => Bits = Narrow(value);

    private bfloat16(ushort bits, bool _) => Bits = bits;

    public ushort Bits { get; }

    /// <summary>1 or -1 for an infinity, otherwise 0.</summary>
    public int IsInfinite => float.IsInfinity(this) ? Bits >= 0x8000 ? -1 : 1 : 0;

    public bool IsNan => float.IsNaN(this);

    public static bfloat16 FromBits(ushort bits) => new(bits, true);
    public static bfloat16 float2bfloat16(float value) => new(value);
    public static explicit operator bfloat16(float value) => new(value);
    public static implicit operator float(bfloat16 value) => Widen(value.Bits);

    public static bfloat16 operator -(bfloat16 a) => FromBits((ushort)(a.Bits ^ 0x8000));
    public static bfloat16 operator +(bfloat16 a, bfloat16 b) => FromBits(Add(a.Bits, b.Bits));
    public static bfloat16 operator -(bfloat16 a, bfloat16 b) => FromBits(Subtract(a.Bits, b.Bits));
    public static bfloat16 operator *(bfloat16 a, bfloat16 b) => FromBits(Multiply(a.Bits, b.Bits));
    public static bfloat16 operator /(bfloat16 a, bfloat16 b) => new((float)a / (float)b);
    public static bool operator ==(bfloat16 a, bfloat16 b) => (float)a == (float)b;
    public static bool operator !=(bfloat16 a, bfloat16 b) => (float)a != (float)b;
    public static bool operator <(bfloat16 a, bfloat16 b) => (float)a < (float)b;
    public static bool operator >(bfloat16 a, bfloat16 b) => (float)a > (float)b;
    public static bool operator <=(bfloat16 a, bfloat16 b) => (float)a <= (float)b;
    public static bool operator >=(bfloat16 a, bfloat16 b) => (float)a >= (float)b;

    public bool Equals(bfloat16 other) => ((float)this).Equals(other);
    public override bool Equals(object? obj) => obj is bfloat16 other && Equals(other);
    public override int GetHashCode() => ((float)this).GetHashCode();
    public override string ToString() => ((float)this).ToString();

    [IntrinsicFunction("hyb::bfloat16_from_float")]
    private static ushort Narrow(float x)
    {
        uint bits = BitConverter.SingleToUInt32Bits(x);
        return (ushort)(float.IsNaN(x) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
    }

    [IntrinsicFunction("hyb::bfloat16_to_float")]
    private static float Widen(ushort bits) => BitConverter.Int32BitsToSingle(bits << 16);

    // A float has more than twice the digits, so rounding through it gives the same result as rounding once.
    [IntrinsicFunction("hyb::bfloat16_add")]
    private static ushort Add(ushort a, ushort b) => Narrow(Widen(a) + Widen(b));

    [IntrinsicFunction("hyb::bfloat16_subtract")]
    private static ushort Subtract(ushort a, ushort b) => Narrow(Widen(a) - Widen(b));

    [IntrinsicFunction("hyb::bfloat16_multiply")]
    private static ushort Multiply(ushort a, ushort b) => Narrow(Widen(a) * Widen(b));
}
