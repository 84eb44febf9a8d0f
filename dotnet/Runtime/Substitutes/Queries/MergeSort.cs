namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>
/// A stable sort. In each launch, every item finds its own place among some sorted runs, by a binary search of each.
/// Neighbouring threads search nearly the same places, so the loads hit the cache.
/// </summary>
internal static class MergeSort
{
    /// <summary>Up to this length the launches cost more than the searches, so each merges many runs.</summary>
    const int MaxShortLength = 1 << 16;

    /// <summary>Gives the sorted items, perhaps in another array.</summary>
    public static T[] Sort<T, C>(T[] items, C comparer) where C : IComparer<T>
    {
        // A comparer that contradicts itself leaves gaps, which must hold something harmless.
        var merged = new T[items.Length];
        int length = items.Length, waysLog2 = length <= MaxShortLength ? 4 : 1;
        for (long run = 1; run < length; run <<= waysLog2, (items, merged) = (merged, items))
            for (int i = 0; i < length; i++)
            {
                Spread.Loop();
                merged[Place(items, i, (int)run, run << waysLog2, comparer)] = items[i];
            }
        return items;
    }

    /// <summary>Where an item goes when the runs are merged into those of the length <paramref name="span"/>.</summary>
    static int Place<T, C>(T[] items, int position, int run, long span, C comparer) where C : IComparer<T>
    {
        T item = items[position];
        int start = (int)(position & -span), end = (int)Math.Min(start + span, items.Length);
        int own = position & -run, place = start + position - own;
        for (int first = start, next; first < end; first = next)
        {
            next = first + Math.Min(run, end - first);
            int low = first, high = first == own ? first : next;
            while (low < high)
            {
                int middle = low + high >>> 1;
                // Both items of a pair ask the same question, so they agree even on a tie.
                bool isEarlier = first < own;
                T other = items[middle];
                bool swaps = comparer.Compare(isEarlier ? item : other, isEarlier ? other : item) < 0;
                (low, high) = swaps != isEarlier ? (middle + 1, high) : (low, middle);
            }
            place += low - first;
        }
        return place;
    }
}
