namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>The keys of an <c>OrderBy</c> and its <c>ThenBy</c>s. They are sorted by the last key first.</summary>
internal interface IOrdering
{
    /// <summary>Takes the items' positions in the order that the later keys have given them.</summary>
    T[] Sort<P, S, T>(P positions, S items) where P : IStage<int> where S : IStage<T>;
}

/// <summary>An ordering that has not been sorted yet, since a <c>ThenBy</c> may follow.</summary>
internal readonly struct Ordering<O, S, T>(O keys, Reread<S, T> items) where O : IOrdering where S : IStage<T>
{
    public readonly O Keys = keys;
    public readonly Reread<S, T> Items = items;
}

internal readonly struct NoKey : IOrdering
{
    public T[] Sort<P, S, T>(P positions, S items) where P : IStage<int> where S : IStage<T>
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

internal readonly struct NextKey<O, K>(O earlier, K[] keys, IComparer<K>? comparer, bool descends) : IOrdering
    where O : IOrdering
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

    public T[] Sort<P, S, T>(P positions, S items) where P : IStage<int> where S : IStage<T>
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
        return earlier.Sort<Positions, S, T>(new(entries), items);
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
    // Groups stay groups when they are sorted, so that a large one has the whole GPU for its keys, and for what follows.
    public static Ordering<NextKey<NoKey, R>, Groups<K, E>, IGrouping<K, E>> OrderBy<K, E, R>(
        Query<Groups<K, E>, IGrouping<K, E>> source, Func<IGrouping<K, E>, R> keySelector, IComparer<R>? comparer) =>
        ThenBy<NoKey, K, E, R>(Unordered(source), keySelector, comparer);

    public static Ordering<NextKey<NoKey, R>, Groups<K, E>, IGrouping<K, E>> OrderByDescending<K, E, R>(
        Query<Groups<K, E>, IGrouping<K, E>> source, Func<IGrouping<K, E>, R> keySelector, IComparer<R>? comparer) =>
        ThenByDescending<NoKey, K, E, R>(Unordered(source), keySelector, comparer);

    public static Ordering<NextKey<O, R>, Groups<K, E>, IGrouping<K, E>> ThenBy<O, K, E, R>(
        Ordering<O, Groups<K, E>, IGrouping<K, E>> source, Func<IGrouping<K, E>, R> keySelector, IComparer<R>? comparer)
        where O : IOrdering => new(new(source.Keys, source.Items.Source.Map(keySelector), comparer, descends: false), source.Items);

    public static Ordering<NextKey<O, R>, Groups<K, E>, IGrouping<K, E>> ThenByDescending<O, K, E, R>(
        Ordering<O, Groups<K, E>, IGrouping<K, E>> source, Func<IGrouping<K, E>, R> keySelector, IComparer<R>? comparer)
        where O : IOrdering => new(new(source.Keys, source.Items.Source.Map(keySelector), comparer, descends: true), source.Items);

    public static Query<Groups<K, E>, IGrouping<K, E>> From<O, K, E>(Ordering<O, Groups<K, E>, IGrouping<K, E>> source)
        where O : IOrdering
    {
        var all = new Numbers(0, source.Items.Length);
        return new(source.Items.Source.Only(new Stored<int>(source.Keys.Sort<Numbers, Numbers, int>(all, all))));
    }

    public static Ordering<NextKey<NoKey, K>, S, T> OrderBy<S, T, K>(Query<S, T> source, Func<T, K> keySelector,
        IComparer<K>? comparer) where S : IStage<T> => ThenBy(Unordered(source), keySelector, comparer);

    public static Ordering<NextKey<NoKey, K>, S, T> OrderByDescending<S, T, K>(Query<S, T> source,
        Func<T, K> keySelector, IComparer<K>? comparer) where S : IStage<T> =>
        ThenByDescending(Unordered(source), keySelector, comparer);

    public static Ordering<NextKey<NoKey, T>, S, T> Order<S, T>(Query<S, T> source, IComparer<T>? comparer)
        where S : IStage<T> => ByItself(Unordered(source), comparer, descends: false);

    public static Ordering<NextKey<NoKey, T>, S, T> OrderDescending<S, T>(Query<S, T> source,
        IComparer<T>? comparer) where S : IStage<T> => ByItself(Unordered(source), comparer, descends: true);

    public static Ordering<NextKey<O, K>, S, T> ThenBy<O, S, T, K>(Ordering<O, S, T> source, Func<T, K> keySelector,
        IComparer<K>? comparer) where O : IOrdering where S : IStage<T> =>
        new(new(source.Keys, Map(source.Items, keySelector), comparer, descends: false), source.Items);

    public static Ordering<NextKey<O, K>, S, T> ThenByDescending<O, S, T, K>(Ordering<O, S, T> source,
        Func<T, K> keySelector, IComparer<K>? comparer) where O : IOrdering where S : IStage<T> =>
        new(new(source.Keys, Map(source.Items, keySelector), comparer, descends: true), source.Items);

    /// <summary>The compiler puts this between an ordering and any other operator than <c>ThenBy</c>.</summary>
    public static Query<Stored<T>, T> From<O, S, T>(Ordering<O, S, T> source) where O : IOrdering where S : IStage<T> =>
        new(new(ToArray(source)));

    public static T[] ToArray<O, S, T>(Ordering<O, S, T> source) where O : IOrdering where S : IStage<T> =>
        source.Keys.Sort<Numbers, Reread<S, T>, T>(new(0, source.Items.Length), source.Items);

    static Ordering<NoKey, S, T> Unordered<S, T>(Query<S, T> source) where S : IStage<T> => new(default, Store(source));

    static Ordering<NextKey<O, T>, S, T> ByItself<O, S, T>(Ordering<O, S, T> source, IComparer<T>? comparer,
        bool descends) where O : IOrdering where S : IStage<T> =>
        new(new(source.Keys, ToArray(new Query<Reread<S, T>, T>(source.Items)), comparer, descends), source.Items);
}
