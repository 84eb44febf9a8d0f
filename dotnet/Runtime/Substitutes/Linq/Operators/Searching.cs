namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The operators that count items, or look for one.
internal static partial class Operators
{
    public static bool TryGetNonEnumeratedCount<S, T>(Items<S, T> source, out int count) where S : struct, ISequence<S, T>
    {
        int known = S.KnownCount(source.Sequence);
        count = Math.Max(known, 0);
        return known >= 0;
    }

    public static int Count<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> => S.Count(source.Sequence);

    public static int Count<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T>
    {
        int count = 0;
        foreach (T item in source.AsSpan())
            if (predicate(item)) count = Plainly.Next<S, T>(count);
        return count;
    }

    public static long LongCount<S, T>(Items<S, T> source) where S : struct, ISequence<S, T>
    {
        long count = 0;
        foreach (T _ in source) count++;
        return count;
    }

    public static long LongCount<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T> => LongCount(source.Where(predicate));

    public static bool Any<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> =>
        S.KnownCount(source.Sequence) is >= 0 and int count ? count > 0 : S.TryGetFirst(source.Sequence, out _);

    public static bool Any<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T> => TryFindFirst(source, predicate, out _);

    public static bool All<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T>
    {
        foreach (T item in source.AsSpan())
            if (!predicate(item)) return false;
        return true;
    }

    public static bool Contains<S, T>(Items<S, T> source, T value) where S : struct, ISequence<S, T> => S.Contains(source.Sequence, value);

    public static bool Contains<S, T>(Items<S, T> source, T value, IEqualityComparer<T>? comparer) where S : struct, ISequence<S, T> =>
        Plainly.Contains(source.Sequence, value, comparer);

    public static bool SequenceEqual<SA, SB, T>(Items<SA, T> first, Items<SB, T> second, IEqualityComparer<T>? comparer = null)
        where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, T>
    {
        bool areLists = (SA.TraitsOf(first.Sequence) & SB.TraitsOf(second.Sequence) & Traits.List) != 0;
        if (areLists && Count(first) != Count(second)) return false;
        using Cursor<SA, T> a = first.AsSpan();
        // In .NET the second sequence does nothing before the first has been asked for an item.
        bool hasAsked = (SB.Traits & Traits.OpensQuietly) == 0, hasItem = hasAsked && a.MoveNext();
        using Cursor<SB, T> b = second.AsSpan();
        for (; ; hasAsked = false)
        {
            if (!hasAsked) hasItem = a.MoveNext();
            if (b.MoveNext() != hasItem) return false;
            if (!hasItem) return true;
            if (!Comparisons.AreEqual(a.Current, b.Current, comparer)) return false;
        }
    }

    public static T First<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> =>
        S.TryGetFirst(source.Sequence, out T item) ? item : throw NoElements();

    public static T First<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T> =>
        TryFindFirst(source, predicate, out T item) ? item : throw NoMatch();

    public static T FirstOrDefault<S, T>(Items<S, T> source, T fallback = default!) where S : struct, ISequence<S, T> =>
        S.TryGetFirst(source.Sequence, out T item) ? item : fallback;

    public static T FirstOrDefault<S, T>(Items<S, T> source, Func<T, bool> predicate, T fallback = default!) where S : struct, ISequence<S, T> =>
        TryFindFirst(source, predicate, out T item) ? item : fallback;

    public static T Last<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> =>
        S.TryGetLast(source.Sequence, out T item) ? item : throw NoElements();

    public static T Last<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T> =>
        S.TryFindLast(source.Sequence, predicate, out T item) ? item : throw NoMatch();

    public static T LastOrDefault<S, T>(Items<S, T> source, T fallback = default!) where S : struct, ISequence<S, T> =>
        S.TryGetLast(source.Sequence, out T item) ? item : fallback;

    public static T LastOrDefault<S, T>(Items<S, T> source, Func<T, bool> predicate, T fallback = default!) where S : struct, ISequence<S, T> =>
        S.TryFindLast(source.Sequence, predicate, out T item) ? item : fallback;

    public static T Single<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> =>
        TryGetSingle(source.GetEnumerator(), false, out T item) ? item : throw NoElements();

    public static T Single<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T> =>
        TryFindSingle(source, predicate, out T item) ? item : throw NoMatch();

    public static T SingleOrDefault<S, T>(Items<S, T> source, T fallback = default!) where S : struct, ISequence<S, T> =>
        TryGetSingle(source.GetEnumerator(), false, out T item) ? item : fallback;

    public static T SingleOrDefault<S, T>(Items<S, T> source, Func<T, bool> predicate, T fallback = default!) where S : struct, ISequence<S, T> =>
        TryFindSingle(source, predicate, out T item) ? item : fallback;

    public static T ElementAt<S, T>(Items<S, T> source, int index) where S : struct, ISequence<S, T> =>
        index >= 0 && S.TryGetAt(source.Sequence, index, out T item) ? item : throw new ArgumentOutOfRangeException(nameof(index));

    public static T ElementAt<S, T>(Items<S, T> source, Index index) where S : struct, ISequence<S, T> =>
        TryGetAt(source, index, out T item) ? item : throw new ArgumentOutOfRangeException(nameof(index));

    public static T ElementAtOrDefault<S, T>(Items<S, T> source, int index) where S : struct, ISequence<S, T> =>
        index >= 0 && S.TryGetAt(source.Sequence, index, out T item) ? item : default!;

    public static T ElementAtOrDefault<S, T>(Items<S, T> source, Index index) where S : struct, ISequence<S, T> =>
        TryGetAt(source, index, out T item) ? item : default!;

    static bool TryFindFirst<S, T>(Items<S, T> source, Func<T, bool> predicate, out T found) where S : struct, ISequence<S, T>
    {
        foreach (T item in source.AsSpan())
            if (predicate(found = item)) return true;
        return Plainly.None(out found);
    }

    static bool TryFindSingle<S, T>(Items<S, T> source, Func<T, bool> predicate, out T found) where S : struct, ISequence<S, T> =>
        TryGetSingle(source.Where(predicate).Open(source.IsSpan ? Reading.InBulk : Reading.Enumerated), true, out found);

    static bool TryGetSingle<S, T>(Cursor<S, T> cursor, bool areMatches, out T single) where S : struct, ISequence<S, T>
    {
        bool found = Plainly.None(out single);
        foreach (T item in cursor)
        {
            if (found && areMatches) throw new InvalidOperationException("Sequence contains more than one matching element");
            if (found) throw new InvalidOperationException("Sequence contains more than one element");
            (found, single) = (true, item);
        }
        return found;
    }

    static bool TryGetAt<S, T>(Items<S, T> source, Index index, out T item) where S : struct, ISequence<S, T>
    {
        int count = index.IsFromEnd ? S.KnownCount(source.Sequence) : 0;
        if (count >= 0) return index.GetOffset(count) is >= 0 and int offset ? S.TryGetAt(source.Sequence, offset, out item) : Plainly.None(out item);
        if (index.Value == 0) return Plainly.None(out item);
        return Tail(source, index.Value, out count).TryPeek(out item!) && count >= index.Value;
    }
}
