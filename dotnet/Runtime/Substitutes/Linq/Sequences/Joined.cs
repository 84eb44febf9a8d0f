namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The sequences that put others end to end.

internal struct Concatenated<SA, SB, T>(SA firstSource, SB secondSource) : ISequence<Concatenated<SA, SB, T>, T>
    where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, T>
{
    Cursor<SA, T> first = new(firstSource);
    Cursor<SB, T> second = new(secondSource);
    bool isInSecond;

    public static Traits Traits => SA.Traits & Traits.OpensQuietly | Traits.Defers;

    readonly SA A => first.Sequence;

    readonly SB B => second.Sequence;

    public void Open(Reading reading) => first.Sequence.Open(Reading.Enumerated);

    public bool TryGet(int position, out T item)
    {
        if (!isInSecond)
        {
            if (first.MoveNext())
            {
                item = first.Current;
                return true;
            }
            first.Dispose();
            second.Sequence.Open(Reading.Enumerated);
            isInSecond = true;
        }
        if (!second.MoveNext()) return Plainly.None(out item);
        item = second.Current;
        return true;
    }

    public void Dispose()
    {
        if (isInSecond) second.Dispose();
        else first.Dispose();
    }

    public static int KnownCount(Concatenated<SA, SB, T> self) =>
        SA.KnownCount(self.A) is >= 0 and int a && SB.KnownCount(self.B) is >= 0 and int b ? checked(a + b) : -1;

    public static int Count(Concatenated<SA, SB, T> self) => checked(SA.Count(self.A) + SB.Count(self.B));

    public static bool Contains(Concatenated<SA, SB, T> self, T value) => SA.Contains(self.A, value) || SB.Contains(self.B, value);

    public static bool TryGetAt(Concatenated<SA, SB, T> self, int index, out T item) =>
        TryGetIn(self.A, ref index, out item) || TryGetIn(self.B, ref index, out item);

    public static bool TryGetFirst(Concatenated<SA, SB, T> self, out T item) => SA.TryGetFirst(self.A, out item) || SB.TryGetFirst(self.B, out item);

    public static bool TryGetLast(Concatenated<SA, SB, T> self, out T item) => SB.TryGetLast(self.B, out item) || SA.TryGetLast(self.A, out item);

    /// <summary>If the item is not in this part, the index goes down by the part's count.</summary>
    static bool TryGetIn<S>(S part, ref int index, out T item) where S : struct, ISequence<S, T>
    {
        if (S.KnownCount(part) is >= 0 and int count)
        {
            if (index < count) return S.TryGetAt(part, index, out item);
            index -= count;
            return Plainly.None(out item);
        }
        foreach (T each in new Items<S, T>(part))
        {
            item = each;
            if (index-- == 0) return true;
        }
        return Plainly.None(out item);
    }
}

internal struct Defaulted<S, T>(S source, T fallback) : ISequence<Defaulted<S, T>, T> where S : struct, ISequence<S, T>
{
    enum State { New, Running, Ended }

    readonly T fallback = fallback;
    Cursor<S, T> cursor = new(source);
    State state;

    public static bool IsDense => S.IsDense;

    public static Traits Traits => S.Traits & Traits.OpensQuietly | Traits.Defers;

    public int Length => Math.Max(cursor.Sequence.Length, 1);

    public void Open(Reading reading) => cursor.Sequence.Open(Reading.Enumerated);

    public bool TryGet(int position, out T item)
    {
        if (S.IsDense) return Or(cursor.Sequence.Length == 0 ? Plainly.None(out item) : cursor.Sequence.TryGet(position, out item), ref item);
        if (state == State.Ended) return Plainly.None(out item);
        if (cursor.MoveNext()) (state, item) = (State.Running, cursor.Current);
        else if (state == State.New) (state, item) = (State.Ended, fallback);
        else return Plainly.None(out item);
        return true;
    }

    public void End()
    {
        if (cursor.Sequence.Length > 0) cursor.Sequence.End();
    }

    public void Dispose() => cursor.Dispose();

    public static int KnownCount(Defaulted<S, T> self) => S.KnownCount(self.cursor.Sequence) is not 0 and int count ? count : 1;

    public static int Count(Defaulted<S, T> self) => Math.Max(S.Count(self.cursor.Sequence), 1);

    public static bool TryGetAt(Defaulted<S, T> self, int index, out T item) =>
        S.TryGetAt(self.cursor.Sequence, index, out item) || index == 0 && self.Or(false, ref item);

    public static bool TryGetFirst(Defaulted<S, T> self, out T item) => self.Or(S.TryGetFirst(self.cursor.Sequence, out item), ref item);

    public static bool TryGetLast(Defaulted<S, T> self, out T item) => self.Or(S.TryGetLast(self.cursor.Sequence, out item), ref item);

    readonly bool Or(bool found, ref T item)
    {
        if (!found) item = fallback;
        return true;
    }
}

internal struct Flattened<S, T, R>(S source, Func<T, IEnumerable<R>> selector) : ISequence<Flattened<S, T, R>, R> where S : struct, ISequence<S, T>
{
    readonly Func<T, IEnumerable<R>> selector = selector;
    Cursor<S, T> outer = new(source);
    IEnumerator<R> inner = null!;
    bool isInside;

    public static Traits Traits => S.Traits & Traits.OpensQuietly | Traits.Defers;

    public void Open(Reading reading) => outer.Sequence.Open(Reading.Enumerated);

    public bool TryGet(int position, out R item)
    {
        while (true)
        {
            if (!isInside)
            {
                if (!outer.MoveNext()) return Plainly.None(out item);
                inner = selector(outer.Current).GetEnumerator();
            }
            isInside = true;
            if (inner.MoveNext()) break;
            isInside = false;
            inner.Dispose();
        }
        item = inner.Current;
        return true;
    }

    public void Dispose()
    {
        if (isInside) inner.Dispose();
        outer.Dispose();
    }

    public static int Count(Flattened<S, T, R> self)
    {
        int count = 0;
        foreach (T each in new Items<S, T>(self.outer.Sequence)) count = checked(count + self.selector(each).Count());
        return count;
    }
}
