using System.Reflection.Metadata;
using static System.Reflection.Metadata.ILOpCode;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What an integer follows from, along the axis in question.</summary>
[Flags]
internal enum Origin
{
    None = 0,
    BlockIndex = 1,
    GridSize = 2,
    /// <summary>The index has been multiplied by a large number, so this may be a hash that wraps.</summary>
    Scaled = 4,
}

/// <summary>The least and the greatest value of an integer. Arithmetic is taken not to overflow.</summary>
internal sealed record Interval(double Low, double High, Origin Origin = Origin.None) : Fact
{
    const double LargestFactor = 1 << 16, UnsignedRange = 1L << 32;

    public static readonly Interval Boolean = new(0, 1);

    public bool IsExact => Low == High;

    public bool MayBeZero => Low <= 0 && High >= 0;

    public bool MayBeNonZero => Low != 0 || High != 0;

    /// <summary>As the unsigned instructions see it.</summary>
    public Interval Unsigned => Low >= 0 ? this
        : High < 0 && Low >= int.MinValue ? this with { Low = Low + UnsignedRange, High = High + UnsignedRange }
        : this with { Low = High < 0 ? UnsignedRange / 2 : 0, High = double.PositiveInfinity };

    public static Interval Exactly(double value) => new(value, value);

    public Interval Hull(Interval other, bool widens) => new(
        other.Low < Low ? widens ? double.NegativeInfinity : other.Low : Low,
        other.High > High ? widens ? double.PositiveInfinity : other.High : High,
        Origin | other.Origin);

    public Interval Min(Interval other) => new(Math.Min(Low, other.Low), Math.Min(High, other.High), Origin | other.Origin);

    public Interval Max(Interval other) => new(Math.Max(Low, other.Low), Math.Max(High, other.High), Origin | other.Origin);

    public Interval Below(Interval other) => High < other.Low ? Exactly(1) : Low >= other.High ? Exactly(0) : Boolean;

    public Interval EqualTo(Interval other) =>
        High < other.Low || Low > other.High ? Exactly(0) : IsExact && other.IsExact ? Exactly(1) : Boolean;

    public Interval Negation => new(1 - High, 1 - Low);

    public Interval Apply(ILOpCode code) => code switch
    {
        Neg => this with { Low = -High, High = -Low },
        Conv_i4 or Conv_i8 or Conv_i or Conv_u4 or Conv_ovf_i4 or Conv_ovf_i8 or Conv_ovf_u4 or Conv_ovf_u8 or Conv_ovf_i
            or Conv_ovf_i4_un or Conv_ovf_i8_un or Conv_ovf_i_un => this,
        Conv_u8 or Conv_u => Unsigned,
        _ => Unknown,
    };

    public Interval Apply(ILOpCode code, Interval other)
    {
        Interval Power() => new(Math.Pow(2, other.Low), Math.Pow(2, other.High));
        bool areNatural = Low >= 0 && other.Low >= 0, isShift = other is { Low: >= 0, High: < 64 };
        return code switch
        {
            Add or Add_ovf or Add_ovf_un => Corners(other, static (a, b) => a + b),
            Sub or Sub_ovf or Sub_ovf_un => Corners(other, static (a, b) => a - b),
            Mul or Mul_ovf or Mul_ovf_un => Times(other),
            Shl when isShift => Times(Power()),
            Div when other.Low > 0 => Corners(other, static (a, b) => Math.Truncate(a / b)),
            Div_un when other.Low > 0 => Unsigned.Apply(Div, other),
            Shr when isShift => Corners(Power(), static (a, b) => Math.Floor(a / b)),
            Shr_un => Unsigned.Apply(Shr, other),
            And or Or or Xor when IsExact && other.IsExact => Exactly(Bitwise(code, (long)Low, (long)other.Low)),
            Rem or Rem_un when areNatural && other.Low > 0 => IsExact && other.IsExact ? Exactly(Low % other.Low) : new(0, other.High - 1),
            // Rounding down to a power of two.
            And when other is { IsExact: true, Low: < 0 } && Low >= 0 => this with { Low = Math.Max(Low + other.Low + 1, 0) },
            And when Low >= 0 || other.Low >= 0 => new(0, areNatural ? Math.Min(High, other.High) : Low >= 0 ? High : other.High),
            Or when areNatural => Max(other) with { High = High <= 1 && other.High <= 1 ? Math.Max(High, other.High) : High + other.High },
            _ => Unknown,
        };
    }

    static long Bitwise(ILOpCode code, long a, long b) => code == And ? a & b : code == Or ? a | b : a ^ b;

    Interval Times(Interval other)
    {
        Interval product = Corners(other, static (a, b) => a == 0 || b == 0 ? 0 : a * b);
        Interval factor = Origin.HasFlag(Origin.BlockIndex) ? other : this;
        bool mayWrap = product.Origin.HasFlag(Origin.BlockIndex) && Math.Max(-factor.Low, factor.High) > LargestFactor;
        return mayWrap ? product with { Origin = product.Origin | Origin.Scaled } : product;
    }

    // Two infinities give a NaN, and then another corner has the extreme.
    Interval Corners(Interval other, Func<double, double, double> op)
    {
        double a = op(Low, other.Low), b = op(Low, other.High), c = op(High, other.Low), d = op(High, other.High);
        return new(
            double.MinNumber(double.MinNumber(a, b), double.MinNumber(c, d)),
            double.MaxNumber(double.MaxNumber(a, b), double.MaxNumber(c, d)),
            Origin | other.Origin);
    }
}
