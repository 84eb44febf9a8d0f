using Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>
/// LINQ's operators over the whole GPU. The compiler builds a query again from these where it is consumed, so nothing
/// here is deferred, and the arguments have been checked. A missing comparer is null.
/// The compiler takes the first overload that fits.
/// </summary>
internal static partial class Operators
{
    public static Query<Stored<T>, T> From<T>(T[] array) => new(new(array, 0, array.Length, isSpan: true));

    public static Query<Stored<T>, T> From<T>(List<T> list) => new(new(Unchecked.ItemsOf(list), 0, list.Count, isSpan: true));

    public static Query<Numbers, int> Range(int start, int count) => new(new(start, count));

    public static Query<Copies<T>, T> Repeat<T>(T element, int count) => new(new(element, count));

    public static Query<Stored<R>, R> Select<K, E, R>(Query<Groups<K, E>, IGrouping<K, E>> source,
        Func<IGrouping<K, E>, R> selector) => new(new(source.Stage.Map(selector)));

    public static Query<Mapped<S, T, R>, R> Select<S, T, R>(Query<S, T> source, Func<T, R> selector)
        where S : IStage<T> => new(new(source.Stage, selector));

    public static Query<MappedWithIndex<S, T, R>, R> Select<S, T, R>(Query<S, T> source, Func<T, int, R> selector)
        where S : IStage<T> => new(new(new(source), selector));

    public static Query<Groups<K, E>, IGrouping<K, E>> Where<K, E>(Query<Groups<K, E>, IGrouping<K, E>> source,
        Func<IGrouping<K, E>, bool> predicate) =>
        new(source.Stage.Only(new Stored<int>(ToArray(new Query<Flagged, int>(new(source.Stage.Map(predicate)))))));

    public static Query<Tested<S, T>, T> Where<S, T>(Query<S, T> source, Func<T, bool> predicate)
        where S : IStage<T> => new(new(source.Stage, predicate, true));

    public static Query<TestedWithIndex<S, T>, T> Where<S, T>(Query<S, T> source, Func<T, int, bool> predicate)
        where S : IStage<T> => new(new(new(source), predicate));

    public static Query<Paired<S, T, Z, U, (T, U)>, (T, U)> Zip<S, T, Z, U>(Query<S, T> first, Query<Z, U> second)
        where S : IStage<T> where Z : IStage<U> => new(new(new(first), new(second), null));

    public static Query<Paired<S, T, Z, U, R>, R> Zip<S, T, Z, U, R>(Query<S, T> first, Query<Z, U> second,
        Func<T, U, R> selector) where S : IStage<T> where Z : IStage<U> => new(new(new(first), new(second), selector));

    public static Query<Groups<K, E>, IGrouping<K, E>> Take<K, E>(Query<Groups<K, E>, IGrouping<K, E>> source, int count) =>
        new(source.Stage.Only(new Numbers(0, Math.Min(Math.Max(count, 0), source.Stage.Length))));

    public static Query<Sliced<S, T>, T> Take<S, T>(Query<S, T> source, int count) where S : IStage<T>
    {
        count = Math.Min(Math.Max(count, 0), source.Stage.Length);
        T[] first = S.IsDense ? null! : First<S, T>(source.Stage, ref count);
        return new(new(new(source.Stage, first), 0, 1, count));
    }

    public static Query<Sliced<S, T>, T> Skip<S, T>(Query<S, T> source, int count) where S : IStage<T>
    {
        var items = new Packed<S, T>(source);
        int skipped = Math.Min(Math.Max(count, 0), items.Length);
        return new(new(items, skipped, 1, items.Length - skipped));
    }

    public static Query<Sliced<Reread<S, T>, T>, T> Reverse<S, T>(Query<S, T> source) where S : IStage<T>
    {
        // As in .NET, all items are computed, even if few are taken.
        var items = Store(source);
        return new(new(new(items, null!), items.Length - 1, -1, items.Length));
    }

    public static T[] ToArray<S, T>(Query<S, T> source) where S : IStage<T>
    {
        S stage = source.Stage;
        if (!S.IsDense) return Compact<S, T>(stage, 0, stage.Length);
        T[] items = Spread.Buffer<T>(stage.Length);
        for (int i = 0; i < items.Length; i++)
        {
            Spread.TunedLoop();
            items[i] = stage.At(i);
        }
        return items;
    }

    public static List<T> ToList<S, T>(Query<S, T> source) where S : IStage<T>
    {
        T[] items = ToArray(source);
        var list = new List<T>();
        Unchecked.Adopt(list, items);
        return list;
    }

    /// <summary>Only the entries' keys and values are worked out in parallel.</summary>
    public static Dictionary<D, V> ToDictionary<K, E, D, V>(Query<Groups<K, E>, IGrouping<K, E>> source,
        Func<IGrouping<K, E>, D> keySelector, Func<IGrouping<K, E>, V> elementSelector, IEqualityComparer<D>? comparer)
        where D : notnull
    {
        var (keys, values) = (Select(source, keySelector).Stage, Select(source, elementSelector).Stage);
        var dictionary = new Dictionary<D, V>(comparer);
        for (int i = 0; i < keys.Length; i++) dictionary.Add(keys.At(i), values.At(i));
        return dictionary;
    }

    public static bool Any<S, T>(Query<S, T> source) where S : IStage<T>
    {
        S stage = source.Stage;
        if (S.IsDense) return stage.Length > 0;
        var found = new int[1];
        for (int i = 0, length = stage.Length; i < length; i++)
        {
            Spread.Loop();
            if (found[0] == 0 && stage.TryGet(i, out _)) CUDAIntrinsics.atomicExch(ref found[0], 1);
        }
        return found[0] != 0;
    }

    public static bool All<S, T>(Query<S, T> source, Func<T, bool> predicate) where S : IStage<T> =>
        !Any(new Query<Tested<S, T>, T>(new(source.Stage, predicate, false)));

    /// <summary>The items where they can be fetched again and again, with no gaps.</summary>
    static Reread<S, T> Store<S, T>(Query<S, T> source) where S : IStage<T> => new(source);

    /// <summary>What a selector makes of each item.</summary>
    static R[] Map<S, T, R>(Reread<S, T> items, Func<T, R> selector) where S : IStage<T> =>
        ToArray(new Query<Mapped<Reread<S, T>, T, R>, R>(new(items, selector)));

    /// <summary>Looks for the first items in ever longer parts, since a source such as a range may be all but endless.</summary>
    static T[] First<S, T>(S stage, ref int count) where S : IStage<T>
    {
        T[] items = Spread.Buffer<T>(count);
        int wanted = count;
        count = 0;
        for (long start = 0, length = Math.Max(wanted, 1 << 16); count < wanted && start < stage.Length; start += length, length *= 8)
        {
            T[] found = Compact<S, T>(stage, (int)start, (int)Math.Min(length, stage.Length - start));
            int taken = Math.Min(found.Length, wanted - count);
            for (int i = 0; i < taken; i++)
            {
                Spread.Loop();
                items[count + i] = found[i];
            }
            count += taken;
        }
        return items;
    }

    static T[] Compact<S, T>(S stage, int start, int length) where S : IStage<T>
    {
        T[] computed = S.IsStored ? null! : Spread.Buffer<T>(length);
        var kept = new Marks(length);
        for (int i = 0; i < length; i++)
        {
            Spread.Loop();
            bool exists = stage.TryGet(start + i, out T item);
            kept.Set(i, exists);
            if (exists && !S.IsStored) computed[i] = item;
        }
        T[] items = Spread.Buffer<T>(kept.Scan());
        for (int i = 0; i < length; i++)
        {
            Spread.Loop();
            if (kept.IsSet(i)) items[kept.Before(i)] = S.IsStored ? stage.At(start + i) : computed[i];
        }
        return items;
    }
}
