using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Where the rows of a jagged array are kept. It is remembered from call to call, since to see that the array still has
/// the same rows is many times quicker than to look each one up.
/// </summary>
internal sealed class KeptRows
{
    /// <summary>
    /// <paramref name="Extent"/> is an index into <see cref="Extents"/>, or -1 if the row is not kept.
    /// </summary>
    public readonly record struct Row(Array? Array, long Offset, int Length, int Extent);

    /// <summary>The part of a block that holds some of the rows.</summary>
    public record struct Extent(KeptBlock Block, long Start, long End);

    static readonly ConditionalWeakTable<Array, KeptRows> remembered = [];

    public readonly Row[] Rows;
    public readonly List<Extent> Extents = [];
    /// <summary>The indices of the rows that are not kept.</summary>
    public readonly List<int> Others = [];
    public readonly bool HasRepeats, IsUneven;

    readonly int version = KeptArray.Version;

    [MethodImpl(Call.Hot)]
    KeptRows(Array?[] rows)
    {
        Rows = new Row[rows.Length];
        var (extentOf, seen) = (new Dictionary<KeptBlock, int>(), new HashSet<KeptArray>());
        for (int i = 0; i < rows.Length; i++)
        {
            Array? row = rows[i];
            if (row == null || KeptArray.Of(row) is not { } kept)
            {
                Rows[i] = new Row(row, 0, row?.Length ?? 0, -1);
                Others.Add(i);
            }
            else
            {
                if (!extentOf.TryGetValue(kept.Block, out int at)) extentOf[kept.Block] = at = Extents.Count;
                if (at == Extents.Count) Extents.Add(new Extent(kept.Block, long.MaxValue, 0));
                var (block, start, end) = Extents[at];
                Extents[at] = new Extent(block, Math.Min(start, kept.Offset), Math.Max(end, kept.Offset + kept.Bytes));
                Rows[i] = new Row(row, kept.Offset, row.Length, at);
                HasRepeats |= !seen.Add(kept);
            }
            IsUneven |= row == null || Rows[i].Length != Rows[0].Length;
        }
    }

    /// <summary>Null unless it seems to have been kept as a whole.</summary>
    public static KeptRows? Of(Array?[] rows)
    {
        if (remembered.TryGetValue(rows, out KeptRows? known) && known.Describes(rows)) return known;
        if (Array.Find(rows, static row => row?.Length > 0) is not { } first || KeptArray.Of(first) == null)
            return null;
        remembered.AddOrUpdate(rows, known = new KeptRows(rows));
        return known;
    }

    public static void ForgetAll() => remembered.Clear();

    [MethodImpl(Call.Hot)]
    bool Describes(Array?[] rows)
    {
        for (int i = 0; i < rows.Length; i++)
            if (rows[i] != Rows[i].Array) return false;
        return version == KeptArray.Version;
    }
}
