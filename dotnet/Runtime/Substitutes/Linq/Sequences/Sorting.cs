namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>Stable sorts for one thread, with no recursion.</summary>
internal static class Sorting
{
    const int Run = 16;

    /// <summary>The slots of a row of keys, in order. Short runs are sorted by insertion, and then merged in pairs.</summary>
    public static int[] Order<T, K>(K keys, int count) where K : struct, IKeys<T>
    {
        var order = new int[count];
        for (int next = 0; next < order.Length; next++)
        {
            int slot = next;
            for (; slot % Run != 0 && keys.Compare(next, order[slot - 1]) < 0; slot--) order[slot] = order[slot - 1];
            order[slot] = next;
        }
        if (count <= Run) return order;
        var merged = new int[count];
        for (long width = Run; width < count; width *= 2)
        {
            int left = 0, middle = 0, right = 0, end = 0;
            for (int slot = 0; slot < merged.Length; slot++)
            {
                if (slot == end)
                {
                    (left, end) = (slot, (int)Math.Min(slot + 2 * width, count));
                    right = middle = (int)Math.Min(slot + width, count);
                }
                bool takesRight = left == middle || right < end && keys.Compare(order[right], order[left]) < 0;
                merged[slot] = order[takesRight ? right++ : left++];
            }
            (order, merged) = (merged, order);
        }
        return order;
    }

    /// <summary>The first items in order, up to a small positive number of them. Most items cost one comparison.</summary>
    public static T[] Least<S, T, K>(Items<S, T> source, K keys, int most) where S : struct, ISequence<S, T> where K : struct, IKeys<T>
    {
        var least = new T[most];
        keys.Reserve(most);
        int count = 0;
        foreach (T item in source.InBulk())
        {
            keys.Hold(item);
            if (count < most) count++;
            else if (keys.CompareHeld(most - 1) >= 0) continue;
            int slot = count - 1;
            for (; slot > 0 && keys.CompareHeld(slot - 1) < 0; slot--)
            {
                least[slot] = least[slot - 1];
                keys.Move(slot - 1, slot);
            }
            least[slot] = item;
            keys.StoreHeld(slot);
        }
        return Unchecked.Truncate(least, count);
    }
}
