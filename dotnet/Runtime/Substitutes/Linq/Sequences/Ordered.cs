namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

internal struct Ordered<S, T, K>(S source, K keys) : ISequence<Ordered<S, T, K>, T> where S : struct, ISequence<S, T> where K : struct, IKeys<T>
{
    public readonly S Source = source;
    public K Keys = keys;
    T[] items = null!;
    int[] order = null!;

    public static bool IsDense => true;

    public static Traits Traits => Traits.Defers;

    public int Length { get; private set; }

    public void Open(Reading reading) => Sort(0);

    /// <summary>Opens it for a reader who skips some items. If that is all of them, .NET computes no key.</summary>
    public void Sort(int skip)
    {
        items = Operators.ToArray(new Items<S, T>(Source));
        Length = items.Length > skip ? items.Length : 0;
        Keys.Compute(Unchecked.Truncate(items, Length));
        order = Sorting.Order<T, K>(Keys, Length);
    }

    public readonly bool TryGet(int position, out T item)
    {
        item = Unchecked.At(items, Unchecked.At(order, position));
        return true;
    }

    public readonly void End() { }

    public readonly void Dispose() { }

    public static void Skip(Ordered<S, T, K> self, int position, int count) { }

    public static int KnownCount(Ordered<S, T, K> self) => S.KnownCount(self.Source);

    public static int Count(Ordered<S, T, K> self) => S.Count(self.Source);

    public static bool Contains(Ordered<S, T, K> self, T value) => S.Contains(self.Source, value);

    public static bool TryGetAt(Ordered<S, T, K> self, int index, out T item) =>
        index == 0 ? TryGetFirst(self, out item) : Plainly.TryGetAt(new Ranked<S, T, K>(self, new(index, 1)), 0, out item);

    public static bool TryGetFirst(Ordered<S, T, K> self, out T item) => self.TryGetExtreme(-1, out item);

    public static bool TryGetLast(Ordered<S, T, K> self, out T item) => self.TryGetExtreme(1, out item);

    public static bool TryFindLast(Ordered<S, T, K> self, Func<T, bool> predicate, out T item) =>
        new Ordered<Filtered<S, T>, T, K>(new(self.Source, predicate), self.Keys).TryGetExtreme(1, out item);

    public static IEnumerable<T> Slice(Ordered<S, T, K> self, Bounds bounds) => new Chain<Ranked<S, T, K>, T>(new(self, bounds));

    bool TryGetExtreme(int sign, out T best)
    {
        bool found = Plainly.None(out best);
        foreach (T item in new Items<S, T>(Source))
        {
            if (!found) Keys.Hold(best = item);
            else if (Keys.Challenge(item, sign) < 0 == sign < 0) best = item;
            found = true;
        }
        return found;
    }
}

/// <summary><c>Skip</c> and <c>Take</c> of an ordered sequence. The first few need no sort, and no copy of the source.</summary>
internal struct Ranked<S, T, K>(Ordered<S, T, K> ordered, Bounds bounds) : ISequence<Ranked<S, T, K>, T>
    where S : struct, ISequence<S, T> where K : struct, IKeys<T>
{
    const int MostInserted = 64;

    readonly Ordered<S, T, K> Ordered = ordered;
    readonly Bounds Bounds = bounds;

    /// <summary>In order, with those that are skipped.</summary>
    T[] items = null!;

    public static bool IsDense => true;

    public static Traits Traits => Traits.Defers;

    public int Length { get; private set; }

    public void Open(Reading reading)
    {
        if (Bounds.Take == 0) return;
        // .NET reads all items before it computes a key. Taking turns must not show.
        Effects effects = Purity.EffectsOf(Ordered);
        bool takesTurns = effects == Effects.None || effects != Effects.Any && Bounds.Skip == 0;
        items = takesTurns && Bounds.Take <= MostInserted - Bounds.Skip
            ? Sorting.Least(new Items<S, T>(Ordered.Source), Ordered.Keys, Bounds.Skip + Bounds.Take)
            : Sorted();
        Length = Bounds.CountOf(items.Length);
    }

    public readonly bool TryGet(int position, out T item)
    {
        item = Unchecked.At(items, Bounds.Skip + position);
        return true;
    }

    public readonly void End() { }

    public readonly void Dispose() { }

    public static void Skip(Ranked<S, T, K> self, int position, int count) { }

    public static int KnownCount(Ranked<S, T, K> self) =>
        self.Bounds.Take == 0 ? 0 : S.KnownCount(self.Ordered.Source) is >= 0 and int count ? self.Bounds.CountOf(count) : -1;

    public static int Count(Ranked<S, T, K> self) => self.Bounds.Take == 0 ? 0 : self.Bounds.CountOf(S.Count(self.Ordered.Source));

    public static bool TryGetAt(Ranked<S, T, K> self, int index, out T item) =>
        new Bounds(index, 1).Within(self.Bounds) is { Take: 1 } one ? Ordered<S, T, K>.TryGetAt(self.Ordered, one.Skip, out item) : Plainly.None(out item);

    public static IEnumerable<T> Slice(Ranked<S, T, K> self, Bounds bounds) => Ordered<S, T, K>.Slice(self.Ordered, bounds.Within(self.Bounds));

    readonly T[] Sorted()
    {
        Ordered<S, T, K> all = Ordered;
        all.Sort(Bounds.Skip);
        var sorted = new T[Math.Min(all.Length, (long)Bounds.Skip + Bounds.Take)];
        for (int i = 0; i < sorted.Length; i++) all.TryGet(i, out sorted[i]);
        return sorted;
    }
}

internal sealed class OrderedChain<S, T, K>(S source, K keys) : ChainOf<Ordered<S, T, K>, T>(new(source, keys)), IOrderedEnumerable<T>, IKeyed<T>
    where S : struct, ISequence<S, T> where K : struct, IKeys<T>
{
    public IKeys<T> CopyKeys() => Sequence.Keys;

    /// <summary>For a <c>ThenBy</c> that does not know this class. It forgets the types, or a loop of those would need ever more.</summary>
    public IOrderedEnumerable<T> CreateOrderedEnumerable<TKey>(Func<T, TKey> keySelector, IComparer<TKey>? comparer, bool descending) =>
        new OrderedChain<Unknown<T>, T, Then<T, UnknownKeys<T>, Key<T, TKey>>>(
            new(new Chain<S, T>(Sequence.Source)), new(new(this), new(keySelector, comparer, descending)));
}
