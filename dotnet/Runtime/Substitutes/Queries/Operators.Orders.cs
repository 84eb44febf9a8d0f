namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>Items with the keys of an <c>OrderBy</c> and its <c>ThenBy</c>s. They are sorted by the last key first.</summary>
internal interface IOrdering<T>
{
    /// <summary>Takes the items' positions in the order that the later keys have given them.</summary>
    T[] Sort<P>(P positions) where P : IStage<int>;
}

/// <summary>An ordering that has not been sorted yet, since a <c>ThenBy</c> may follow.</summary>
internal readonly struct Ordering<O, S, T>(O keys, Reread<S, T> items) where O : IOrdering<T> where S : IStage<T>
{
    public readonly O Keys = keys;
    public readonly Reread<S, T> Items = items;
}

internal readonly struct NoKey<S, T>(Reread<S, T> items) : IOrdering<T> where S : IStage<T>
{
    public T[] Sort<P>(P positions) where P : IStage<int>
    {
        T[] sorted = Spread.Buffer<T>(items.Length);
        for (int i = 0; i < sorted.Length; i++)
        {
            Spread.Loop();
            sorted[i] = items.At(positions.At(i));
        }
        return sorted;
    }
}

internal readonly struct NextKey<O, T, K>(O earlier, K[] keys, IComparer<K>? comparer, bool descends) : IOrdering<T>
    where O : IOrdering<T>
{
    readonly record struct Entry(K Key, int Position);

    readonly struct ByKey(IComparer<K>? comparer, bool descends) : IComparer<Entry>
    {
        public int Compare(Entry x, Entry y)
        {
            int order = new ComparerOrDefault<K>(comparer).Compare(x.Key, y.Key);
            return !descends ? order : order > 0 ? -1 : order < 0 ? 1 : 0;
        }
    }

    readonly struct Positions(Entry[] entries) : IStage<int>
    {
        public int Length => entries.Length;

        public bool TryGet(int position, out int item)
        {
            item = At(position);
            return true;
        }

        public int At(int position) => entries[position].Position;
    }

    public T[] Sort<P>(P positions) where P : IStage<int>
    {
        Entry[] entries = Spread.Buffer<Entry>(keys.Length);
        for (int i = 0; i < entries.Length; i++)
        {
            Spread.Loop();
            int position = positions.At(i);
            entries[i] = new(keys[position], position);
        }
        entries = MergeSort.Sort(entries, new ByKey(comparer, descends));
        if (comparer != null || !typeof(K).IsPrimitive) CheckNoneIsLost(entries, keys.Length);
        return earlier.Sort(new Positions(entries));
    }

    /// <summary>With a comparer that contradicts itself, two items can claim one place.</summary>
    static void CheckNoneIsLost(Entry[] entries, int length)
    {
        var seen = new int[length];
        for (int i = 0; i < length; i++)
        {
            Spread.Loop();
            if (CUDAIntrinsics.atomicExch(ref seen[entries[i].Position], 1) != 0) Sorts.ThrowInconsistent();
        }
    }
}

internal static partial class Operators
{
    public static Ordering<NextKey<NoKey<S, T>, T, K>, S, T> OrderBy<S, T, K>(Query<S, T> source, Func<T, K> keySelector,
        IComparer<K>? comparer) where S : IStage<T> => ThenBy(Unordered(source), keySelector, comparer);

    public static Ordering<NextKey<NoKey<S, T>, T, K>, S, T> OrderByDescending<S, T, K>(Query<S, T> source,
        Func<T, K> keySelector, IComparer<K>? comparer) where S : IStage<T> =>
        ThenByDescending(Unordered(source), keySelector, comparer);

    public static Ordering<NextKey<NoKey<S, T>, T, T>, S, T> Order<S, T>(Query<S, T> source, IComparer<T>? comparer)
        where S : IStage<T> => ByItself(Unordered(source), comparer, descends: false);

    public static Ordering<NextKey<NoKey<S, T>, T, T>, S, T> OrderDescending<S, T>(Query<S, T> source,
        IComparer<T>? comparer) where S : IStage<T> => ByItself(Unordered(source), comparer, descends: true);

    public static Ordering<NextKey<O, T, K>, S, T> ThenBy<O, S, T, K>(Ordering<O, S, T> source, Func<T, K> keySelector,
        IComparer<K>? comparer) where O : IOrdering<T> where S : IStage<T> =>
        new(new(source.Keys, Map(source.Items, keySelector), comparer, descends: false), source.Items);

    public static Ordering<NextKey<O, T, K>, S, T> ThenByDescending<O, S, T, K>(Ordering<O, S, T> source,
        Func<T, K> keySelector, IComparer<K>? comparer) where O : IOrdering<T> where S : IStage<T> =>
        new(new(source.Keys, Map(source.Items, keySelector), comparer, descends: true), source.Items);

    /// <summary>The compiler puts this between an ordering and any other operator than <c>ThenBy</c>.</summary>
    public static Query<Stored<T>, T> From<O, S, T>(Ordering<O, S, T> source) where O : IOrdering<T> where S : IStage<T> =>
        new(new(ToArray(source)));

    public static T[] ToArray<O, S, T>(Ordering<O, S, T> source) where O : IOrdering<T> where S : IStage<T> =>
        source.Keys.Sort(new Numbers(0, source.Items.Length));

    static Ordering<NoKey<S, T>, S, T> Unordered<S, T>(Query<S, T> source) where S : IStage<T>
    {
        var items = Store(source);
        return new(new(items), items);
    }

    static Ordering<NextKey<O, T, T>, S, T> ByItself<O, S, T>(Ordering<O, S, T> source, IComparer<T>? comparer,
        bool descends) where O : IOrdering<T> where S : IStage<T> =>
        new(new(source.Keys, ToArray(new Query<Reread<S, T>, T>(source.Items)), comparer, descends), source.Items);
}
