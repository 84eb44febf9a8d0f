using System.Collections.Concurrent;
using System.Globalization;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>
/// A culture's order of ASCII text. .NET asks the system's library for that, so the host measures it, and a kernel throws
/// for text that the measurement does not cover.
/// </summary>
internal sealed class Collation
{
    static readonly ConcurrentDictionary<string, Collation> byCulture = [];

    /// <summary>With <c>InvariantGlobalization</c>, every culture compares code units.</summary>
    public readonly bool IsOrdinal;
    /// <summary>Each character's place in the order, without and with regard to case. It is 0 for one that is not covered.</summary>
    readonly byte[] letterRanks = new byte[128], caseRanks = new byte[128];

    public static Collation For(CompareInfo comparer) =>
        byCulture.GetOrAdd(comparer.Name, static (_, comparer) => new Collation(comparer), comparer);

    Collation(CompareInfo comparer)
    {
        IsOrdinal = comparer.Compare("\u0001", "") != 0;
        if (IsOrdinal) return;
        // A carriage return forms one unit with a line feed, and most other controls are ignored.
        var units = new List<string>();
        for (char unit = '\0'; unit < letterRanks.Length; unit++)
            if (unit != '\r' && comparer.Compare($"{unit}", "") != 0) units.Add($"{unit}");
        units.Sort(comparer.Compare);
        for (int i = 0, rank = 0; i < units.Count; i++)
        {
            if (i == 0 || comparer.Compare(units[i - 1], units[i], CompareOptions.IgnoreCase) != 0) rank++;
            (letterRanks[units[i][0]], caseRanks[units[i][0]]) = ((byte)rank, (byte)(i + 1));
        }
        if (!OrdersLettersSingly(comparer, units.FindAll(unit => char.IsLetter(unit[0])))) Array.Clear(letterRanks);
    }

    /// <summary>Not so in Czech, where "ch" is a letter, or in Turkish, where "I" is not the capital of "i".</summary>
    bool OrdersLettersSingly(CompareInfo comparer, List<string> letters)
    {
        var pairs = new List<string>();
        foreach (string first in letters) pairs.AddRange(letters.ConvertAll(second => first + second));
        pairs.Sort((left, right) => Compare(left, right, ignoresCase: false));
        for (int i = 1; i < pairs.Count; i++)
            if (comparer.Compare(pairs[i - 1], pairs[i]) >= 0) return false;
        return letters.TrueForAll(letter => letterRanks[letter[0]] == letterRanks[letter[0] ^ ('a' - 'A')]);
    }

    [HybNoInline]
    public int Compare(ReadOnlySpan<char> left, ReadOnlySpan<char> right, bool ignoresCase)
    {
        if (left.SequenceEqual(right)) return 0;
        // Case counts only if the letters are all alike.
        int byCase = 0;
        for (int i = 0; i < left.Length && i < right.Length; i++)
        {
            int byLetter = RankOf(left[i]) - RankOf(right[i]);
            if (byLetter != 0) return Decided(byLetter, left, right, i + 1);
            if (byCase == 0 && !ignoresCase) byCase = caseRanks[left[i]] - caseRanks[right[i]];
        }
        return Decided(left.Length != right.Length ? left.Length - right.Length : byCase, left, right, Math.Min(left.Length, right.Length));
    }

    // What comes next could be an accent on the last letter, or something that is ignored.
    int Decided(int difference, ReadOnlySpan<char> left, ReadOnlySpan<char> right, int next)
    {
        if (next < left.Length) RankOf(left[next]);
        if (next < right.Length) RankOf(right[next]);
        return Math.Sign(difference);
    }

    /// <summary>Throws unless this culture searches the text as an ordinal comparison does.</summary>
    [HybNoInline]
    public void RequireOrdinal(ReadOnlySpan<char> text)
    {
        if (IsOrdinal) return;
        foreach (char unit in text) RankOf(unit);
    }

    int RankOf(char unit) => unit < letterRanks.Length && letterRanks[unit] != 0 ? letterRanks[unit] : throw new NotSupportedException(
        $"A kernel cannot compare text with U+{(int)unit:X4} by this culture's rules. Pass StringComparison.Ordinal or StringComparer.Ordinal.");
}
