using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

internal static class Keys
{
    /// <summary>With no selector, an item is its own key.</summary>
    public static K Of<T, K>(T item, Func<T, K>? selector) => selector != null ? selector(item) : Unsafe.As<T, K>(ref item);
}

// The comparers are structs, so that the compiler sees which code they run.
internal readonly struct ComparerOrDefault<K>(IComparer<K>? comparer) : IComparer<K>
{
    public int Compare(K? x, K? y) => Linq.Comparisons.Compare(x!, y!, comparer);
}

internal readonly struct ComparerOf<K>(Comparison<K> comparison) : IComparer<K>
{
    public int Compare(K? x, K? y) => comparison(x!, y!);
}

/// <summary>For each key, the position of the first that equals it.</summary>
/// <remarks>
/// All keys enter one hash table at once. Which slot a key gets depends on the threads' timing, but the slot ends up with
/// the least position, which does not.
/// </remarks>
internal readonly struct FirstEquals
{
    /// <summary>A position plus 1, or 0 where a slot is free.</summary>
    readonly int[] table;
    readonly int[] slots;

    FirstEquals(int count)
    {
        table = new int[(int)Math.Min(2L * count + 1, int.MaxValue)];
        slots = Spread.Buffer<int>(count);
    }

    public int this[int position] => table[slots[position]] - 1;

    public static FirstEquals Find<S, K>(S keys, IEqualityComparer<K>? comparer) where S : IStage<K>
    {
        int[] hashes = Spread.Buffer<int>(keys.Length);
        for (int i = 0; i < keys.Length; i++)
        {
            Spread.Loop();
            hashes[i] = Linq.Comparisons.Hash(keys.At(i), comparer);
        }
        var found = new FirstEquals(keys.Length);
        for (int i = 0; i < keys.Length; i++)
        {
            Spread.Loop();
            found.slots[i] = found.Enter(i, keys, hashes, comparer);
        }
        return found;
    }

    int Enter<S, K>(int position, S keys, int[] hashes, IEqualityComparer<K>? comparer) where S : IStage<K>
    {
        // The product scatters neighbouring hashes, which are common.
        int hash = hashes[position], slot = (int)((ulong)((uint)hash * 0x9E3779B9) * (uint)table.Length >> 32);
        for (; ; slot = slot + 1 < table.Length ? slot + 1 : 0)
        {
            int other = table[slot] - 1;
            if (other < 0 && (other = CUDAIntrinsics.atomicCAS(ref table[slot], 0, position + 1) - 1) < 0) return slot;
            if (hashes[other] != hash || !Linq.Comparisons.AreEqual(keys.At(other), keys.At(position), comparer)) continue;
            if (position < other) CUDAIntrinsics.atomicMin(ref table[slot], position + 1);
            return slot;
        }
    }
}
