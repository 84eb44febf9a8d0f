namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

internal struct Selected<S, T, R>(S source, Func<T, R> selector) : ISequence<Selected<S, T, R>, R> where S : struct, ISequence<S, T>
{
    const Traits Kept = Traits.OpensQuietly | Traits.Defers | Traits.RandomAccess | Traits.Bulk;

    S source = source;
    readonly Func<T, R> selector = selector;

    public static bool IsIndexed => S.IsIndexed;

    public static bool IsDense => S.IsDense;

    public static Traits Traits => S.Traits & Kept;

    public int Length => source.Length;

    readonly bool Defers => (S.TraitsOf(source) & Traits.Defers) != 0;

    public void Open(Reading reading) => source.Open(reading);

    public bool TryGet(int position, out R item) => Map(source.TryGet(position, out T from), from, out item);

    public void End() => source.End();

    public void Dispose() => source.Dispose();

    public static Traits TraitsOf(Selected<S, T, R> self) => S.TraitsOf(self.source) & Kept;

    public static void Skip(Selected<S, T, R> self, int position, int count)
    {
        if ((S.Traits & Traits.Defers) != 0) S.Skip(self.source, position, count);
        else Plainly.Skip<Selected<S, T, R>, R>(self, position, count);
    }

    public static bool TrySkip(ref Selected<S, T, R> self, int count) => self.Defers && S.TrySkip(ref self.source, count);

    public static int KnownCount(Selected<S, T, R> self) => self.Defers ? S.KnownCount(self.source) : -1;

    public static bool TryGetAt(Selected<S, T, R> self, int index, out R item) => self.Map(S.TryGetAt(self.source, index, out T from), from, out item);

    public static bool TryGetFirst(Selected<S, T, R> self, out R item) => self.Map(S.TryGetFirst(self.source, out T from), from, out item);

    public static bool TryGetLast(Selected<S, T, R> self, out R item) => self.Map(S.TryGetLast(self.source, out T from), from, out item);

    public static IEnumerable<R> Slice(Selected<S, T, R> self, Bounds bounds) =>
        (S.Traits & Traits.Defers) != 0 ? S.Slice(self.source, bounds).Select(self.selector) : new Chain<Window<Selected<S, T, R>, R>, R>(new(self, bounds));

    readonly bool Map(bool found, T from, out R item)
    {
        if (!found) return Plainly.None(out item);
        item = selector(from);
        return true;
    }
}

internal struct SelectedWithIndex<S, T, R>(S source, Func<T, int, R> selector) : ISequence<SelectedWithIndex<S, T, R>, R>
    where S : struct, ISequence<S, T>
{
    Cursor<S, T> cursor = new(source);
    int count;

    public static bool IsDense => S.IsDense;

    public static Traits Traits => S.Traits & Traits.OpensQuietly;

    public int Length => cursor.Sequence.Length;

    public void Open(Reading reading) => cursor.Sequence.Open(Reading.Enumerated);

    public bool TryGet(int position, out R item)
    {
        if (S.IsDense)
        {
            cursor.Sequence.TryGet(position, out T from);
            item = selector(from, position);
            return true;
        }
        if (!cursor.MoveNext()) return Plainly.None(out item);
        count = Plainly.Next<S, T>(count);
        item = selector(cursor.Current, count - 1);
        return true;
    }

    public void End() => cursor.Sequence.End();

    public void Dispose() => cursor.Dispose();
}
