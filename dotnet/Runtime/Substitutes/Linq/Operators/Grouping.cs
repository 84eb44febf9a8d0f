namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The operators that group and join.
internal static partial class Operators
{
    public static IEnumerable<IGrouping<K, T>> GroupBy<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        GroupBy<S, T, K, T>(source, keyOf, Itself<T>, comparer);

    public static IEnumerable<IGrouping<K, E>> GroupBy<S, T, K, E>(Items<S, T> source, Func<T, K> keyOf, Func<T, E> elementOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        GroupBy<S, T, K, E, IGrouping<K, E>>(source, keyOf, elementOf, AsGrouping, comparer);

    public static IEnumerable<R> GroupBy<S, T, K, R>(Items<S, T> source, Func<T, K> keyOf, Func<K, IEnumerable<T>, R> resultOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        GroupBy<S, T, K, T, R>(source, keyOf, Itself, resultOf, comparer);

    public static IEnumerable<R> GroupBy<S, T, K, E, R>(
        Items<S, T> source, Func<T, K> keyOf, Func<T, E> elementOf, Func<K, IEnumerable<E>, R> resultOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        new Chain<Grouped<S, T, K, E, R>, R>(new(source.Sequence, keyOf, elementOf, resultOf, comparer));

    public static ILookup<K, T> ToLookup<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        ToLookup<S, T, K, T>(source, keyOf, Itself, comparer);

    public static ILookup<K, E> ToLookup<S, T, K, E>(Items<S, T> source, Func<T, K> keyOf, Func<T, E> elementOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        new GroupLookup<K, E>(Groups<K, E>.Of(source, keyOf, elementOf, comparer));

    public static IEnumerable<KeyValuePair<K, int>> CountBy<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        AggregateBy(source, keyOf, 0, OneMore, comparer);

    public static IEnumerable<KeyValuePair<K, A>> AggregateBy<S, T, K, A>(
        Items<S, T> source, Func<T, K> keyOf, A seed, Func<A, T, A> func, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        Totals(source, keyOf, seed, null, func, comparer);

    public static IEnumerable<KeyValuePair<K, A>> AggregateBy<S, T, K, A>(
        Items<S, T> source, Func<T, K> keyOf, Func<K, A> seedOf, Func<A, T, A> func, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        Totals(source, keyOf, default!, seedOf, func, comparer);

    public static IEnumerable<R> Join<SA, A, SB, B, K, R>(
        Items<SA, A> outer, Items<SB, B> inner, Func<A, K> outerKeyOf, Func<B, K> innerKeyOf, Func<A, B, R> resultOf, IEqualityComparer<K>? comparer = null)
        where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B>
    {
        using Cursor<SA, A> cursor = outer.GetEnumerator();
        if (!cursor.MoveNext()) yield break;
        var groups = Groups<K, B>.Of(inner, innerKeyOf, Itself, comparer, dropsNull: true);
        if (groups.Length == 0) yield break;
        do
        {
            foreach (B match in groups.ElementsOf(outerKeyOf(cursor.Current))) yield return resultOf(cursor.Current, match);
        }
        while (cursor.MoveNext());
    }

    public static IEnumerable<R> GroupJoin<SA, A, SB, B, K, R>(
        Items<SA, A> outer, Items<SB, B> inner, Func<A, K> outerKeyOf, Func<B, K> innerKeyOf, Func<A, IEnumerable<B>, R> resultOf, IEqualityComparer<K>? comparer = null)
        where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B>
    {
        foreach ((A item, Items<Segment<B>, B> matches) in Matches(outer, inner, outerKeyOf, innerKeyOf, comparer))
            yield return resultOf(item, matches.AsChain());
    }

    public static IEnumerable<R> LeftJoin<SA, A, SB, B, K, R>(
        Items<SA, A> outer, Items<SB, B> inner, Func<A, K> outerKeyOf, Func<B, K> innerKeyOf, Func<A, B, R> resultOf, IEqualityComparer<K>? comparer = null)
        where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B>
    {
        foreach ((A item, Items<Segment<B>, B> matches) in Matches(outer, inner, outerKeyOf, innerKeyOf, comparer))
            foreach (B match in DefaultIfEmpty<Segment<B>, B>(matches, default!)) yield return resultOf(item, match);
    }

    public static IEnumerable<R> RightJoin<SA, A, SB, B, K, R>(
        Items<SA, A> outer, Items<SB, B> inner, Func<A, K> outerKeyOf, Func<B, K> innerKeyOf, Func<A, B, R> resultOf, IEqualityComparer<K>? comparer = null)
        where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B>
    {
        foreach ((B item, Items<Segment<A>, A> matches) in Matches(inner, outer, innerKeyOf, outerKeyOf, comparer))
            foreach (A match in DefaultIfEmpty<Segment<A>, A>(matches, default!)) yield return resultOf(match, item);
    }

    /// <summary>Each outer item with the inner ones of its key, which are read only once there is an outer item.</summary>
    static IEnumerable<(A, Items<Segment<B>, B>)> Matches<SA, A, SB, B, K>(
        Items<SA, A> outer, Items<SB, B> inner, Func<A, K> outerKeyOf, Func<B, K> innerKeyOf, IEqualityComparer<K>? comparer)
        where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B>
    {
        using Cursor<SA, A> cursor = outer.GetEnumerator();
        if (!cursor.MoveNext()) yield break;
        var groups = Groups<K, B>.Of(inner, innerKeyOf, Itself, comparer, dropsNull: true);
        do yield return (cursor.Current, groups.ElementsOf(outerKeyOf(cursor.Current)));
        while (cursor.MoveNext());
    }

    static IEnumerable<KeyValuePair<K, A>> Totals<S, T, K, A>(
        Items<S, T> source, Func<T, K> keyOf, A seed, Func<K, A>? seedOf, Func<A, T, A> func, IEqualityComparer<K>? comparer)
        where S : struct, ISequence<S, T>
    {
        var keys = new KeyTable<K>(comparer);
        var totals = new Buffer<A>(int.MaxValue);
        foreach (T item in source)
        {
            K key = keyOf(item);
            if (key is null) throw new ArgumentNullException(nameof(key));
            if (keys.Add(key, out int number)) totals.Add(seedOf is null ? seed : seedOf(key));
            totals[number] = func(totals[number], item);
        }
        for (int number = 0; number < keys.Count; number++) yield return new(keys[number], totals[number]);
    }

    static IGrouping<K, E> AsGrouping<K, E>(K key, IEnumerable<E> group) => (IGrouping<K, E>)group;

    static int OneMore<T>(int count, T item) => checked(count + 1);
}
