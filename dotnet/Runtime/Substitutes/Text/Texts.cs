using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>
/// What the compiler calls where a concatenation, an interpolation or a <c>ToString</c> has to give a real string. It makes a
/// string or a span of each piece, and copies those into one. What is not small stays out of line, to keep kernels short.
/// </summary>
internal static class Texts
{
    const int LongestString = 0x3FFFFFDF;

    [HybNoInline]
    public static string Allocate(long length) =>
        length <= LongestString ? new string('\0', (int)length) : throw new OutOfMemoryException();

    /// <summary>Only for a string that nothing else has seen yet.</summary>
    public static Span<char> Writable(string text) =>
        MemoryMarshal.CreateSpan(ref Unsafe.AsRef(in text.GetPinnableReference()), text.Length);

    public static ReadOnlySpan<char> SpanOf(string? text) => text;

    [HybNoInline]
    public static void Put(string text, long at, ReadOnlySpan<char> piece)
    {
        ref char to = ref Unsafe.Add(ref Unsafe.AsRef(in text.GetPinnableReference()), (nint)at);
        for (int i = 0; i < piece.Length; i++) Unsafe.Add(ref to, i) = piece[i];
    }

    [HybNoInline]
    public static string Aligned(ReadOnlySpan<char> piece, int alignment)
    {
        string text = new(' ', Math.Max(piece.Length, Math.Abs(alignment)));
        Put(text, alignment < 0 ? 0 : text.Length - piece.Length, piece);
        return text;
    }

    public static string OfChar(char value) => new(value, 1);

    public static string OfBool(bool value) => value ? "True" : "False";

    // .NET's own code for integers brings all the formats with it.
    [HybNoInline]
    public static string OfSigned(long value, IFormatProvider? provider) =>
        value < 0 ? Digits(KernelCulture.NumbersOf(provider).NegativeSign, 0 - (ulong)value) : Digits("", (ulong)value);

    [HybNoInline]
    public static string OfUnsigned(ulong value) => Digits("", value);

    static string Digits(string sign, ulong value)
    {
        int length = sign.Length + 1;
        for (ulong rest = value; rest >= 10; rest /= 10) length++;
        string text = Allocate(length);
        Put(text, 0, sign);
        for (Span<char> digits = Writable(text); length > sign.Length; value /= 10) digits[--length] = (char)('0' + value % 10);
        return text;
    }

    [HybNoInline]
    public static string OfFormattable<T>(T value, string? format, IFormatProvider? provider) where T : ISpanFormattable
    {
        Span<char> room = stackalloc char[64];
        int length;
        while (!value.TryFormat(room, out length, format, provider)) room = new char[2 * room.Length];
        return new string(room[..length]);
    }

    public static string? OfObject<T>(T value) => value?.ToString();

    public static string? OfCustom<T>(T value, string? format, IFormatProvider? provider) where T : IFormattable =>
        value?.ToString(format, provider);

    [HybNoInline]
    public static string OfEnum<TEnum, TNumber>(TNumber value) where TEnum : struct, Enum where TNumber : IBinaryInteger<TNumber>
    {
        var (bits, values) = (ulong.CreateTruncating(value), EnumNames<TEnum, TNumber>.Values);
        string? flags = null;
        for (int i = values.Length - 1; i >= 0; i--)
        {
            string name = EnumNames<TEnum, TNumber>.Names[i];
            if (values[i] == bits && flags == null) return name;
            if (!EnumNames<TEnum, TNumber>.IsFlags || values[i] == 0 || (bits & values[i]) != values[i]) continue;
            (flags, bits) = (flags == null ? name : name + ", " + flags, bits - values[i]);
        }
        return flags != null && bits == 0 ? flags
            : TNumber.IsNegative(value) ? OfSigned(long.CreateTruncating(value), null)
            : OfUnsigned(ulong.CreateTruncating(value));
    }
}

/// <summary>The host sends these with a launch. They are in the order of the values' bits.</summary>
internal static class EnumNames<TEnum, TNumber> where TEnum : struct, Enum where TNumber : IBinaryInteger<TNumber>
{
    public static ulong[] Values =
        Array.ConvertAll(Enum.GetValues<TEnum>(), value => ulong.CreateTruncating(Unsafe.As<TEnum, TNumber>(ref value)));
    public static string[] Names = Array.ConvertAll(Enum.GetValues<TEnum>(), value => value.ToString());
    public static bool IsFlags = typeof(TEnum).IsDefined(typeof(FlagsAttribute), inherit: false);
}

/// <summary>
/// The operands of <c>value.ToString(format, provider)</c>, as one piece of a text. So no code is compiled for the call if its
/// result only goes into an exception's message.
/// </summary>
internal readonly record struct Formatted<T>(T Value, string? Format, IFormatProvider? Provider);
