using System.Globalization;
using System.Text;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>Upper and lower case, from .NET's own Unicode tables. A culture changes only a few letters.</summary>
[SubstituteFor("System.String")]
[SubstituteFor("System.Char")]
[SubstituteFor("System.MemoryExtensions")]
internal static class Casing
{
    // The system's library makes an S of it, and .NET's tables do not. It is not readonly, so the host sends it.
    static char upperLongS = char.ToUpperInvariant('ſ');

    public static char ToUpperInvariant(char letter) =>
        letter == 'ſ' ? upperLongS : Rune.TryCreate(letter, out Rune rune) ? (char)Rune.ToUpperInvariant(rune).Value : letter;

    [HybNoInline]
    public static int ToUpperInvariant(ReadOnlySpan<char> text, Span<char> upper)
    {
        if (text.Overlaps(upper)) throw new InvalidOperationException("The source and the destination overlap.");
        if (upper.Length < text.Length) return -1;
        for (int i = 0; i < text.Length; i++)
        {
            if (i + 1 < text.Length && Rune.TryCreate(text[i], text[i + 1], out Rune pair)) Rune.ToUpperInvariant(pair).EncodeToUtf16(upper[i++..]);
            else upper[i] = ToUpperInvariant(text[i]);
        }
        return text.Length;
    }

    public static string ToUpperInvariant(string text)
    {
        string upper = Texts.Allocate(text.Length);
        text.AsSpan().ToUpperInvariant(Texts.Writable(upper));
        return upper;
    }

    [HybNoInline]
    public static string ToLowerInvariant(string text)
    {
        string lower = Texts.Allocate(text.Length);
        text.AsSpan().ToLowerInvariant(Texts.Writable(lower));
        return lower;
    }

    public static string ToUpper(string text, CultureInfo? culture) =>
        Amend(text, ToUpperInvariant(text), KernelCulture.SpecialLower, KernelCulture.Of(culture).RaisedSpecials);

    public static string ToLower(string text, CultureInfo? culture) =>
        Amend(text, ToLowerInvariant(text), KernelCulture.SpecialUpper, KernelCulture.Of(culture).LoweredSpecials);

    public static char ToUpper(char letter) => ToUpper(letter, KernelCulture.Current.Info);

    public static char ToLower(char letter) => ToLower(letter, KernelCulture.Current.Info);

    public static char ToUpper(char letter, CultureInfo culture) =>
        Amend(letter, char.ToUpperInvariant(letter), KernelCulture.SpecialLower, Required(culture).RaisedSpecials);

    public static char ToLower(char letter, CultureInfo culture) =>
        Amend(letter, char.ToLowerInvariant(letter), KernelCulture.SpecialUpper, Required(culture).LoweredSpecials);

    static KernelCulture Required(CultureInfo culture) => KernelCulture.Of(culture ?? throw new ArgumentNullException(nameof(culture)));

    [HybNoInline]
    static string Amend(string text, string cased, string specials, string theirCases)
    {
        Span<char> letters = Texts.Writable(cased);
        for (int i = 0; i < letters.Length; i++) letters[i] = Amend(text[i], letters[i], specials, theirCases);
        return cased;
    }

    static char Amend(char letter, char cased, string specials, string theirCases)
    {
        for (int i = 0; i < specials.Length; i++)
            if (specials[i] == letter) return theirCases[i];
        return cased;
    }
}
