using System.Collections.Concurrent;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// An array that some <see cref="KeepScope"/> holds, and its place in a block. The static members list them all.
/// </summary>
internal sealed class KeptArray(KeptBlock block, Array array, long offset, long bytes)
{
    // The many small arrays of one field, such as the rows of a jagged array, share blocks: an allocation and a copy
    // for each would take far longer than their bytes do.
    const int MaxUnsharedArrays = 16;
    const long MaxSharingArrayBytes = 1 << 20, MaxSharedBlockBytes = 32 << 20;
    const int MaxScanned = 16;

    // Guards the holders of each block, and changes to these lists. Calls read them with no lock.
    static readonly object gate = new();
    static volatile ConcurrentDictionary<object, KeptArray>? all;
    static volatile KeptBlock[]? blocks;
    /// <summary>All of them, while a scan finds one sooner than a hash does.</summary>
    static volatile KeptArray[]? few;
    static volatile int version;

    public readonly KeptBlock Block = block;
    public readonly Array Array = array;
    public readonly long Offset = offset, Bytes = bytes;

    public static bool Any => all != null;

    /// <summary>Changes whenever the list does.</summary>
    public static int Version => version;

    [MethodImpl(Call.Inline)]
    public static KeptArray? Of(object array)
    {
        if (few is not { } scanned) return all is { } table && table.TryGetValue(array, out var found) ? found : null;
        foreach (KeptArray kept in scanned)
            if (kept.Array == array) return kept;
        return null;
    }

    /// <summary>The one that a pinned variable is an element of, if any.</summary>
    public static KeptArray? Holding(ref byte variable, out long offset)
    {
        foreach (KeptBlock block in blocks ?? [])
            foreach (KeptArray kept in block.Arrays.All)
            {
                offset = Unsafe.ByteOffset(ref Host.Bytes.OfArray(kept.Array), ref variable);
                if ((ulong)offset < (ulong)kept.Bytes) return kept;
            }
        offset = 0;
        return null;
    }

    /// <summary>For .NET code, which may use any of them and works on the host's arrays.</summary>
    public static void BringBackFromGpus()
    {
        foreach (KeptBlock block in blocks ?? [])
            if (block.Home != null)
                using (Turn.For(block, writes: true)) block.UseHost(writes: true);
    }

    /// <summary>Gives the arrays' blocks, new or not, each with one more holder.</summary>
    public static KeptBlock[] Hold(List<ReachedArray> arrays, bool isWatched)
    {
        lock (gate)
        {
            KeptBlock[] known = [.. arrays.Select(reached => Of(reached.Array)?.Block).OfType<KeptBlock>().Distinct()];
            KeptBlock[] added = [.. arrays.Where(reached => Of(reached.Array) == null)
                .GroupBy(reached => reached.Field).SelectMany(group => Partition([.. group]))
                .Select(part => new KeptBlock(part, isWatched))];
            if (added.Length > 0)
            {
                var table = all ?? new(concurrencyLevel: 1, arrays.Count, ReferenceEqualityComparer.Instance);
                foreach (KeptArray kept in added.SelectMany(block => block.Arrays.All)) table[kept.Array] = kept;
                (all, blocks) = (table, [.. blocks ?? [], .. added]);
                NoteChange();
            }
            KeptBlock[] held = [.. known, .. added];
            foreach (KeptBlock block in held) block.Holders++;
            return held;
        }
    }

    /// <summary>
    /// Undoes <see cref="Hold"/>, for a caller that has its turn on the blocks and has copied them back.
    /// </summary>
    public static void Release(KeptBlock[] held)
    {
        if (held.Length == 0) return;
        KeptBlock[] unheld;
        lock (gate)
        {
            foreach (KeptBlock block in held) block.Holders--;
            unheld = System.Array.FindAll(held, block => block.Holders == 0);
            blocks = System.Array.FindAll(blocks!, block => block.Holders > 0);
            if (blocks.Length == 0) all = null;
            else
                foreach (KeptArray kept in unheld.SelectMany(block => block.Arrays.All))
                    all!.TryRemove(kept.Array, out _);
            if (unheld.Length == 0) return;
            NoteChange();
        }
        KeptRows.ForgetAll();
        foreach (KeptBlock block in unheld) block.DisposeInTurn();
    }

    static void NoteChange()
    {
        few = all?.Count <= MaxScanned ? [.. all.Values] : null;
        version++;
    }

    static IEnumerable<List<ReachedArray>> Partition(List<ReachedArray> arrays)
    {
        var (shared, bytes) = (new List<ReachedArray>(), 0L);
        foreach (ReachedArray reached in arrays)
        {
            if (arrays.Count <= MaxUnsharedArrays || reached.Bytes > MaxSharingArrayBytes)
            {
                yield return [reached];
                continue;
            }
            shared.Add(reached);
            if ((bytes += reached.Bytes) < MaxSharedBlockBytes) continue;
            yield return shared;
            (shared, bytes) = ([], 0);
        }
        if (shared.Count > 0) yield return shared;
    }
}
