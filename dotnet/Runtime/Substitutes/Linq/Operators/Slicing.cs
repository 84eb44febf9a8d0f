namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The operators that keep a stretch of their source, or cut it into stretches.
internal static partial class Operators
{
    public static IEnumerable<T> Skip<S, T>(Items<S, T> source, int count) where S : struct, ISequence<S, T> =>
        S.Slice(source.Sequence, new(Math.Max(count, 0), Bounds.All));

    public static IEnumerable<T> Take<S, T>(Items<S, T> source, int count) where S : struct, ISequence<S, T> =>
        S.Slice(source.Sequence, new(0, Math.Max(count, 0)));

    public static IEnumerable<T> Take<S, T>(Items<S, T> source, Range range) where S : struct, ISequence<S, T> =>
        Trim(source, new(range.Start.Value, range.Start.IsFromEnd, range.End.Value, range.End.IsFromEnd));

    public static IEnumerable<T> SkipLast<S, T>(Items<S, T> source, int count) where S : struct, ISequence<S, T> =>
        Trim(source, new(0, false, Math.Max(count, 0), true));

    public static IEnumerable<T> TakeLast<S, T>(Items<S, T> source, int count) where S : struct, ISequence<S, T> =>
        Trim(source, new(Math.Max(count, 0), true, 0, true));

    public static IEnumerable<T> TakeWhile<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T>
    {
        foreach (T item in source)
        {
            if (!predicate(item)) yield break;
            yield return item;
        }
    }

    public static IEnumerable<T> TakeWhile<S, T>(Items<S, T> source, Func<T, int, bool> predicate) where S : struct, ISequence<S, T>
    {
        int count = 0;
        foreach (T item in source)
        {
            count = Plainly.Next<S, T>(count);
            if (!predicate(item, count - 1)) yield break;
            yield return item;
        }
    }

    public static IEnumerable<T> SkipWhile<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T>
    {
        bool skips = true;
        foreach (T item in source)
        {
            skips = skips && predicate(item);
            if (!skips) yield return item;
        }
    }

    public static IEnumerable<T> SkipWhile<S, T>(Items<S, T> source, Func<T, int, bool> predicate) where S : struct, ISequence<S, T>
    {
        (bool skips, int count) = (true, 0);
        foreach (T item in source)
        {
            skips = skips && predicate(item, (count = Plainly.Next<S, T>(count)) - 1);
            if (!skips) yield return item;
        }
    }

    public static IEnumerable<T[]> Chunk<S, T>(Items<S, T> source, int size) where S : struct, ISequence<S, T> =>
        size < 1 ? throw new ArgumentOutOfRangeException(nameof(size)) : Chunks(source, size);

    static IEnumerable<T[]> Chunks<S, T>(Items<S, T> source, int size) where S : struct, ISequence<S, T>
    {
        using Cursor<S, T> cursor = source.GetEnumerator();
        for (bool isFull = true; isFull && cursor.MoveNext();)
        {
            var chunk = new Buffer<T>(size);
            do chunk.Add(cursor.Current);
            while (!(isFull = chunk.Count == size) && cursor.MoveNext());
            yield return chunk.Finish();
        }
    }

    static IEnumerable<T> Trim<S, T>(Items<S, T> source, Ends ends) where S : struct, ISequence<S, T> =>
        (S.Traits & Traits.RandomAccess) != 0 ? new Chain<Trimmed<S, T>, T>(new(source.Sequence, ends)) : Between(source, ends);

    static IEnumerable<T> Between<S, T>(Items<S, T> source, Ends ends) where S : struct, ISequence<S, T>
    {
        if (ends.IsEmpty) yield break;
        int count = S.KnownCount(source.Sequence);
        if (count >= 0 || !ends.StartsFromEnd && !ends.EndsFromEnd)
        {
            foreach (T item in S.Slice(source.Sequence, ends.BoundsFor(count))) yield return item;
        }
        else if (ends.StartsFromEnd)
        {
            Queue<T> tail = Tail(source, ends.Start, out count);
            for (int left = ends.BoundsFor(count).CountOf(count); left > 0; left--) yield return tail.Dequeue();
        }
        else
        {
            var delayed = new Queue<T>();
            foreach (T item in new Items<Window<S, T>, T>(new(source.Sequence, new(ends.Start, Bounds.All))))
            {
                delayed.Enqueue(item);
                if (delayed.Count > ends.End) yield return delayed.Dequeue();
            }
        }
    }

    /// <summary>The last items, up to a positive number of them, and the count of all.</summary>
    static Queue<T> Tail<S, T>(Items<S, T> source, int most, out int count) where S : struct, ISequence<S, T>
    {
        var tail = new Queue<T>();
        count = 0;
        foreach (T item in source)
        {
            if (tail.Count == most) tail.Dequeue();
            tail.Enqueue(item);
            count = Plainly.Next<S, T>(count);
        }
        return tail;
    }
}
