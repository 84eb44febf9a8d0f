using System.Globalization;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>Where all of .NET's comparisons and searches by culture end. They are inlined, so that constant options fold.</summary>
[SubstituteFor("System.Globalization.CompareInfo")]
internal static class Comparisons
{
    const MethodImplOptions Inline = MethodImplOptions.AggressiveInlining;

    [MethodImpl(Inline)]
    public static int Compare(CompareInfo comparer, ReadOnlySpan<char> left, ReadOnlySpan<char> right, CompareOptions options)
    {
        bool ignoresCase = IgnoresCase(options);
        if (IsByCulture(options) && KernelCulture.CollationOf(comparer) is { IsOrdinal: false } collation)
            return collation.Compare(left, right, ignoresCase);
        return ignoresCase ? left.CompareTo(right, StringComparison.OrdinalIgnoreCase) : left.SequenceCompareTo(right);
    }

    [MethodImpl(Inline)]
    public static bool IsPrefix(CompareInfo comparer, ReadOnlySpan<char> text, ReadOnlySpan<char> prefix, CompareOptions options)
    {
        RequireOrdinal(comparer, text[..Math.Min(text.Length, prefix.Length + 1)], prefix, options);
        return IgnoresCase(options) ? text.StartsWith(prefix, StringComparison.OrdinalIgnoreCase) : text.StartsWith(prefix);
    }

    [MethodImpl(Inline)]
    public static bool IsSuffix(CompareInfo comparer, ReadOnlySpan<char> text, ReadOnlySpan<char> suffix, CompareOptions options)
    {
        RequireOrdinal(comparer, text[Math.Max(0, text.Length - suffix.Length - 1)..], suffix, options);
        return IgnoresCase(options) ? text.EndsWith(suffix, StringComparison.OrdinalIgnoreCase) : text.EndsWith(suffix);
    }

    [MethodImpl(Inline)]
    public static int IndexOf(CompareInfo comparer, ReadOnlySpan<char> text, ReadOnlySpan<char> value, CompareOptions options)
    {
        int at = IgnoresCase(options) ? text.IndexOf(value, StringComparison.OrdinalIgnoreCase) : text.IndexOf(value);
        RequireOrdinal(comparer, at < 0 ? text : text[..Math.Min(text.Length, at + value.Length + 1)], value, options);
        return at;
    }

    [MethodImpl(Inline)]
    public static int IndexOf(CompareInfo comparer, ReadOnlySpan<char> text, ReadOnlySpan<char> value, CompareOptions options, out int length)
    {
        int at = IndexOf(comparer, text, value, options);
        length = at < 0 ? 0 : value.Length;
        return at;
    }

    [MethodImpl(Inline)]
    public static int LastIndexOf(CompareInfo comparer, ReadOnlySpan<char> text, ReadOnlySpan<char> value, CompareOptions options)
    {
        int at = IgnoresCase(options) ? text.LastIndexOf(value, StringComparison.OrdinalIgnoreCase) : text.LastIndexOf(value);
        RequireOrdinal(comparer, text[Math.Max(0, at - 1)..], value, options);
        return at;
    }

    [MethodImpl(Inline)]
    static void RequireOrdinal(CompareInfo comparer, ReadOnlySpan<char> text, ReadOnlySpan<char> value, CompareOptions options)
    {
        if (!IsByCulture(options)) return;
        Collation collation = KernelCulture.CollationOf(comparer);
        collation.RequireOrdinal(text);
        collation.RequireOrdinal(value);
    }

    [MethodImpl(Inline)]
    static bool IsByCulture(CompareOptions options) => options is not (CompareOptions.Ordinal or CompareOptions.OrdinalIgnoreCase);

    [MethodImpl(Inline)]
    static bool IgnoresCase(CompareOptions options) => options switch
    {
        CompareOptions.None or CompareOptions.Ordinal => false,
        CompareOptions.IgnoreCase or CompareOptions.OrdinalIgnoreCase => true,
        _ => throw new NotSupportedException("Of the CompareOptions, a kernel has only IgnoreCase and the ordinal ones."),
    };
}
