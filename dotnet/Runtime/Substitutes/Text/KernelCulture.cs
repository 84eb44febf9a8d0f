using System.Globalization;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>What a kernel knows of a culture. The host makes it, and sends the fields that the kernel uses.</summary>
internal sealed class KernelCulture(CultureInfo culture)
{
    /// <summary>The letters that cultures case differently.</summary>
    public const string SpecialLower = "iıſ", SpecialUpper = "Iİ";

    // Neither is readonly, so that the compiler does not take it for a constant.
    public static KernelCulture Invariant = new(CultureInfo.InvariantCulture);
    /// <summary>Each call sends the culture of its own thread in place of this one.</summary>
    public static KernelCulture Current = new(CultureInfo.InvariantCulture);

    public readonly CultureInfo Info = culture;
    public readonly NumberFormatInfo Numbers = culture.NumberFormat;
    public readonly CompareInfo Comparer = culture.CompareInfo;
    public readonly Collation Collation = Collation.For(culture.CompareInfo);
    public readonly string RaisedSpecials = SpecialLower.ToUpper(culture), LoweredSpecials = SpecialUpper.ToLower(culture);

    public KernelCulture ForThisThread() => this == Current ? new KernelCulture(CultureInfo.CurrentCulture) : this;

    public static KernelCulture Of(IFormatProvider? culture) =>
        culture == null || culture == Current.Info ? Current : culture == Invariant.Info ? Invariant : throw Unknown();

    public static NumberFormatInfo NumbersOf(IFormatProvider? provider) => provider as NumberFormatInfo ?? Of(provider).Numbers;

    public static Collation CollationOf(CompareInfo comparer) =>
        comparer == Current.Comparer ? Current.Collation : comparer == Invariant.Comparer ? Invariant.Collation : throw Unknown();

    static NotSupportedException Unknown() =>
        new("A kernel knows only the current and the invariant culture. For another one's numbers, pass its NumberFormat.");
}

[SubstituteFor("System.Globalization.CultureInfo")]
internal static class Cultures
{
    public static CultureInfo get_CurrentCulture() => KernelCulture.Current.Info;

    public static CultureInfo get_InvariantCulture() => KernelCulture.Invariant.Info;

    public static NumberFormatInfo get_NumberFormat(CultureInfo culture) => KernelCulture.Of(culture).Numbers;

    public static CompareInfo get_CompareInfo(CultureInfo culture) => KernelCulture.Of(culture).Comparer;

    public static object? GetFormat(CultureInfo culture, Type? formatType) =>
        formatType == typeof(NumberFormatInfo) ? culture.NumberFormat
        : formatType == typeof(DateTimeFormatInfo) ? throw new NotSupportedException("A kernel has no formats for dates.")
        : null;
}

/// <summary>With these, .NET's own code formats and parses numbers.</summary>
[SubstituteFor("System.Globalization.NumberFormatInfo")]
internal static class NumberFormats
{
    public static NumberFormatInfo get_CurrentInfo() => KernelCulture.Current.Numbers;

    public static NumberFormatInfo get_InvariantInfo() => KernelCulture.Invariant.Numbers;

    public static NumberFormatInfo GetInstance(IFormatProvider? provider) => KernelCulture.NumbersOf(provider);
}
