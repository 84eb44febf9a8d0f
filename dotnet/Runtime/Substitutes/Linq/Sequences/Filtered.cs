namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

internal struct Filtered<S, T>(S source, Func<T, bool> predicate) : ISequence<Filtered<S, T>, T> where S : struct, ISequence<S, T>
{
    S source = source;
    readonly Func<T, bool> predicate = predicate;

    public static bool IsIndexed => S.IsIndexed;

    public static Traits Traits => Following(S.Traits);

    public int Length => source.Length;

    public void Open(Reading reading) => source.Open(reading == Reading.InBulk ? reading : Reading.Enumerated);

    public bool TryGet(int position, out T item)
    {
        if (S.IsIndexed) return source.TryGet(position, out item) && predicate(item);
        while (source.TryGet(0, out item))
            if (predicate(item)) return true;
        return false;
    }

    public void End() => source.End();

    public void Dispose() => source.Dispose();

    public static Traits TraitsOf(Filtered<S, T> self) => Following(S.TraitsOf(self.source));

    public static bool TryGetLast(Filtered<S, T> self, out T item)
    {
        if ((S.Traits & Traits.Backwards) == 0)
            return new Items<S, T>(self.source).IsSpan ? self.TryGetLastOfList(out item) : Plainly.TryGetLast(self, out item);
        self.Open(Reading.InBulk);
        for (int position = self.Length - 1; position >= 0; position--)
            if (self.TryGet(position, out item)) return true;
        return Plainly.None(out item);
    }

    /// <summary>The source must have <see cref="Traits.List"/>.</summary>
    public readonly bool TryGetLastOfList(out T item)
    {
        for (int index = S.KnownCount(source) - 1; index >= 0; index--)
            if (S.TryGetAt(source, index, out item) && predicate(item)) return true;
        return Plainly.None(out item);
    }

    static Traits Following(Traits traits) => traits & Traits.OpensQuietly | ((traits & Traits.Backwards) != 0 ? Traits.Backwards | Traits.Bulk : 0);
}

internal struct FilteredWithIndex<S, T>(S source, Func<T, int, bool> predicate) : ISequence<FilteredWithIndex<S, T>, T>
    where S : struct, ISequence<S, T>
{
    Cursor<S, T> cursor = new(source);
    int count;

    public static bool IsIndexed => S.IsDense;

    public static Traits Traits => S.Traits & Traits.OpensQuietly;

    public int Length => cursor.Sequence.Length;

    public void Open(Reading reading) => cursor.Sequence.Open(Reading.Enumerated);

    public bool TryGet(int position, out T item)
    {
        if (S.IsDense) return cursor.Sequence.TryGet(position, out item) && predicate(item, position);
        while (cursor.MoveNext())
        {
            (item, count) = (cursor.Current, Plainly.Next<S, T>(count));
            if (predicate(item, count - 1)) return true;
        }
        return Plainly.None(out item);
    }

    public void End() => cursor.Sequence.End();

    public void Dispose() => cursor.Dispose();
}

internal struct Deduplicated<S, T>(S source, IEqualityComparer<T>? comparer) : ISequence<Deduplicated<S, T>, T>
    where S : struct, ISequence<S, T>
{
    Cursor<S, T> cursor = new(source);
    KeyTable<T> seen;

    public static Traits Traits => S.Traits & Traits.OpensQuietly | Traits.Defers;

    public void Open(Reading reading)
    {
        cursor.Sequence.Open(Reading.Enumerated);
        seen = new(comparer);
    }

    public bool TryGet(int position, out T item)
    {
        while (cursor.MoveNext())
            if (seen.Add(item = cursor.Current, out _)) return true;
        return Plainly.None(out item);
    }

    public void Dispose() => cursor.Dispose();

    public static bool TryGetFirst(Deduplicated<S, T> self, out T item) => S.TryGetFirst(self.cursor.Sequence, out item);
}
