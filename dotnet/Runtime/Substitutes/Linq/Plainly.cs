namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>What a sequence does where it has no shortcut.</summary>
internal static class Plainly
{
    public static void Skip<S, T>(S sequence, int position, int count) where S : struct, ISequence<S, T>
    {
        if ((S.Traits & Traits.RandomAccess) != 0 || Purity.EffectsOf(sequence) == Effects.None) return;
        for (int i = 0; i < count; i++) sequence.TryGet(position + i, out _);
    }

    public static int Count<S, T>(S sequence) where S : struct, ISequence<S, T>
    {
        int count = 0;
        foreach (T _ in new Items<S, T>(sequence).InBulk()) count = Next<S, T>(count);
        return count;
    }

    /// <summary>One more than a number of items, of which an indexed sequence cannot have too many.</summary>
    public static int Next<S, T>(int count) where S : struct, ISequence<S, T> => S.IsIndexed ? count + 1 : checked(count + 1);

    public static bool Contains<S, T>(S sequence, T value, IEqualityComparer<T>? comparer) where S : struct, ISequence<S, T>
    {
        foreach (T item in new Items<S, T>(sequence).InBulk())
            if (Comparisons.AreEqual(item, value, comparer)) return true;
        return false;
    }

    public static bool TryGetAt<S, T>(S sequence, int index, out T item) where S : struct, ISequence<S, T>
    {
        using Cursor<S, T> cursor = new Items<S, T>(sequence).InBulk();
        if (cursor.TrySkip(index)) index = 0;
        if (S.IsDense)
        {
            bool found = cursor.MoveNext();
            item = cursor.Current;
            return found;
        }
        while (cursor.MoveNext())
        {
            item = cursor.Current;
            if (index-- == 0) return true;
        }
        return None(out item);
    }

    public static bool TryGetLast<S, T>(S sequence, out T item) where S : struct, ISequence<S, T>
    {
        using Cursor<S, T> cursor = new Items<S, T>(sequence).InBulk();
        bool found = None(out item);
        if (S.IsDense)
        {
            cursor.TrySkip(Math.Max(cursor.Sequence.Length - 1, 0));
            if (!cursor.MoveNext()) return false;
            item = cursor.Current;
            cursor.MoveNext();
            return true;
        }
        while (cursor.MoveNext()) (found, item) = (true, cursor.Current);
        return found;
    }

    public static bool None<T>(out T item)
    {
        item = default!;
        return false;
    }
}
