using Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>Groups whose elements lie in one array, each from its start to its end.</summary>
internal readonly struct Groups<K, E>(K[] keys, E[] elements, int[] starts, int[] ends) : IStage<IGrouping<K, E>>
{
    /// <summary>Below this, one thread gets through a group sooner than its own launches would.</summary>
    const int MinLargeGroup = 1 << 14;
    const int MaxLargeGroups = 128;

    public static bool IsStored => true;
    public int Length => keys.Length;

    public bool TryGet(int position, out IGrouping<K, E> item)
    {
        item = At(position);
        return true;
    }

    public IGrouping<K, E> At(int position) => new Grouping<K, E>(keys[position], new(elements, starts[position], Size(position)));

    public int Size(int position) => ends[position] - starts[position];

    /// <summary>The groups at these positions, in their order.</summary>
    public Groups<K, E> Only<P>(P positions) where P : IStage<int>
    {
        int count = positions.Length;
        var (newKeys, newStarts, newEnds) = (Spread.Buffer<K>(count), Spread.Buffer<int>(count), Spread.Buffer<int>(count));
        for (int i = 0; i < count; i++)
        {
            Spread.Loop();
            int group = positions.At(i);
            (newKeys[i], newStarts[i], newEnds[i]) = (keys[group], starts[group], ends[group]);
        }
        return new(newKeys, elements, newStarts, newEnds);
    }

    public R[] Map<R>(Func<IGrouping<K, E>, R> selector) => Map<OfGroup<K, E, R>, R>(new(selector));

    /// <summary>Gives a thread to each small group, and then the whole GPU to each large one.</summary>
    public R[] Map<F, R>(F function) where F : IGroupFunction<K, E, R>
    {
        R[] results = Spread.Buffer<R>(keys.Length);
        int[] large = Spread.Buffer<int>(MaxLargeGroups), found = new int[1];
        int limit = Math.Max(MinLargeGroup, elements.Length / MaxLargeGroups);
        for (int group = 0; group < results.Length; group++)
        {
            Spread.Loop();
            if (Size(group) > limit) large[CUDAIntrinsics.atomicAdd(ref found[0], 1)] = group;
            else results[group] = function.Call(At(group));
        }
        if (elements.Length <= limit) return results;
        // The minimum tells the compiler that the loop is too short to warn of.
        for (int i = 0, count = Math.Min(found[0], MaxLargeGroups); i < count; i++)
        {
            int group = large[i];
            results[group] = function.CallAtTop(At(group));
        }
        return results;
    }
}

internal interface IGroupFunction<K, E, R>
{
    R Call(IGrouping<K, E> group);

    R CallAtTop(IGrouping<K, E> group);
}

internal readonly struct OfGroup<K, E, R>(Func<IGrouping<K, E>, R> selector) : IGroupFunction<K, E, R>
{
    public R Call(IGrouping<K, E> group) => selector(group);

    public R CallAtTop(IGrouping<K, E> group) => Spread.AtTop(selector, group);
}

internal readonly struct OfKeyAndGroup<K, E, R>(Func<K, IEnumerable<E>, R> selector) : IGroupFunction<K, E, R>
{
    public R Call(IGrouping<K, E> group) => selector(group.Key, group);

    public R CallAtTop(IGrouping<K, E> group) => Spread.AtTop(selector, group.Key, group);
}

internal readonly struct GroupSizes<K, E>(Groups<K, E> groups) : IStage<KeyValuePair<K, int>>
{
    public static bool IsStored => true;
    public int Length => groups.Length;

    public bool TryGet(int position, out KeyValuePair<K, int> item)
    {
        item = At(position);
        return true;
    }

    public KeyValuePair<K, int> At(int position) => new(groups.At(position).Key, groups.Size(position));
}

/// <summary>The positions whose flags are set.</summary>
internal readonly struct Flagged(bool[] flags) : IStage<int>
{
    public static bool IsDense => false;
    public static bool IsStored => true;
    public int Length => flags.Length;

    public bool TryGet(int position, out int item) => flags[item = position];

    public int At(int position) => position;
}

/// <summary>The items that are the first with their key.</summary>
internal readonly struct Unique<S, T>(Reread<S, T> items, FirstEquals firsts) : IStage<T> where S : IStage<T>
{
    public static bool IsDense => false;
    public static bool IsStored => true;
    public int Length => items.Length;

    public bool TryGet(int position, out T item)
    {
        item = At(position);
        return firsts[position] == position;
    }

    public T At(int position) => items.At(position);
}

internal static partial class Operators
{
    public static Query<Stored<E>, E> From<K, E>(Grouping<K, E> group) =>
        new(new(group.Sequence.Array, group.Sequence.Start, group.Sequence.Length, isSpan: false));

    public static Query<Unique<S, T>, T> Distinct<S, T>(Query<S, T> source, IEqualityComparer<T>? comparer) where S : IStage<T>
    {
        var items = Store(source);
        return new(new(items, FirstEquals.Find(items, comparer)));
    }

    public static Query<Unique<S, T>, T> DistinctBy<S, T, K>(Query<S, T> source, Func<T, K> keySelector,
        IEqualityComparer<K>? comparer) where S : IStage<T>
    {
        var items = Store(source);
        return new(new(items, FirstEquals.Find(new Stored<K>(Map(items, keySelector)), comparer)));
    }

    public static Query<Groups<K, T>, IGrouping<K, T>> GroupBy<S, T, K>(Query<S, T> source, Func<T, K> keySelector,
        IEqualityComparer<K>? comparer) where S : IStage<T>
    {
        var items = Store(source);
        return new(Group<K, Reread<S, T>, T>(Map(items, keySelector), items, comparer));
    }

    public static Query<Groups<K, E>, IGrouping<K, E>> GroupBy<S, T, K, E>(Query<S, T> source, Func<T, K> keySelector,
        Func<T, E> elementSelector, IEqualityComparer<K>? comparer) where S : IStage<T>
    {
        var items = Store(source);
        return new(Group<K, Stored<E>, E>(Map(items, keySelector), new(Map(items, elementSelector)), comparer));
    }

    public static Query<Stored<R>, R> GroupBy<S, T, K, R>(Query<S, T> source, Func<T, K> keySelector,
        Func<K, IEnumerable<T>, R> resultSelector, IEqualityComparer<K>? comparer) where S : IStage<T> =>
        new(new(GroupBy(source, keySelector, comparer).Stage.Map<OfKeyAndGroup<K, T, R>, R>(new(resultSelector))));

    public static Query<Stored<R>, R> GroupBy<S, T, K, E, R>(Query<S, T> source, Func<T, K> keySelector,
        Func<T, E> elementSelector, Func<K, IEnumerable<E>, R> resultSelector, IEqualityComparer<K>? comparer)
        where S : IStage<T> =>
        new(new(GroupBy(source, keySelector, elementSelector, comparer).Stage.Map<OfKeyAndGroup<K, E, R>, R>(new(resultSelector))));

    public static Query<GroupSizes<K, T>, KeyValuePair<K, int>> CountBy<S, T, K>(Query<S, T> source,
        Func<T, K> keySelector, IEqualityComparer<K>? comparer) where S : IStage<T> =>
        new(new(GroupBy(source, keySelector, comparer).Stage));

    static Groups<K, E> Group<K, S, E>(K[] keys, S elements, IEqualityComparer<K>? comparer) where S : IStage<E>
    {
        int length = keys.Length;
        var (firsts, isFirst) = (FirstEquals.Find(new Stored<K>(keys), comparer), new Marks(length));
        for (int i = 0; i < length; i++)
        {
            Spread.Loop();
            isFirst.Set(i, firsts[i] == i);
        }
        int count = isFirst.Scan();
        // Each member is its group's number above its own position.
        long[] members = Spread.Buffer<long>(length);
        for (int i = 0; i < length; i++)
        {
            Spread.Loop();
            members[i] = (long)isFirst.Before(firsts[i]) << 32 | (uint)i;
        }
        members = MergeSort.Sort(members, new ComparerOrDefault<long>(null));
        var (groupKeys, grouped, starts) = (Spread.Buffer<K>(count), Spread.Buffer<E>(length), Spread.Buffer<int>(count));
        int[] ends = Spread.Buffer<int>(count);
        for (int i = 0; i < length; i++)
        {
            Spread.Loop();
            var (group, position) = ((int)(members[i] >> 32), (int)members[i]);
            grouped[i] = elements.At(position);
            if (i == 0 || members[i - 1] >> 32 != group) (groupKeys[group], starts[group]) = (keys[position], i);
            if (i == length - 1 || members[i + 1] >> 32 != group) ends[group] = i + 1;
        }
        return new(groupKeys, grouped, starts, ends);
    }
}
