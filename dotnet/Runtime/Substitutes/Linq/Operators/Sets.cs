namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The operators that tell items apart by a key.
internal static partial class Operators
{
    public static IEnumerable<T> Distinct<S, T>(Items<S, T> source, IEqualityComparer<T>? comparer = null) where S : struct, ISequence<S, T> =>
        new Chain<Deduplicated<S, T>, T>(new(source.Sequence, comparer));

    public static IEnumerable<T> DistinctBy<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        ExceptBy(source, new Items<Repeated<K>, K>(default), keyOf, comparer);

    public static IEnumerable<T> Union<SA, SB, T>(Items<SA, T> first, Items<SB, T> second, IEqualityComparer<T>? comparer = null)
        where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, T> =>
        Distinct(new Items<Concatenated<SA, SB, T>, T>(new(first.Sequence, second.Sequence)), comparer);

    public static IEnumerable<T> UnionBy<SA, SB, T, K>(Items<SA, T> first, Items<SB, T> second, Func<T, K> keyOf, IEqualityComparer<K>? comparer = null)
        where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, T> =>
        DistinctBy(new Items<Concatenated<SA, SB, T>, T>(new(first.Sequence, second.Sequence)), keyOf, comparer);

    public static IEnumerable<T> Except<SA, SB, T>(Items<SA, T> first, Items<SB, T> second, IEqualityComparer<T>? comparer = null)
        where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, T> =>
        ExceptBy(first, second, Itself, comparer);

    public static IEnumerable<T> ExceptBy<SA, T, SB, K>(Items<SA, T> first, Items<SB, K> second, Func<T, K> keyOf, IEqualityComparer<K>? comparer = null)
        where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, K>
    {
        KeyTable<K> seen = TableOf(second, comparer);
        foreach (T item in first)
            if (seen.Add(keyOf(item), out _)) yield return item;
    }

    public static IEnumerable<T> Intersect<SA, SB, T>(Items<SA, T> first, Items<SB, T> second, IEqualityComparer<T>? comparer = null)
        where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, T> =>
        IntersectBy(first, second, Itself, comparer);

    public static IEnumerable<T> IntersectBy<SA, T, SB, K>(Items<SA, T> first, Items<SB, K> second, Func<T, K> keyOf, IEqualityComparer<K>? comparer = null)
        where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, K>
    {
        KeyTable<K> wanted = TableOf(second, comparer);
        var isFound = new bool[wanted.Count];
        foreach (T item in first)
        {
            int number = wanted.Find(keyOf(item));
            if (number < 0 || isFound[number]) continue;
            isFound[number] = true;
            yield return item;
        }
    }

    static KeyTable<K> TableOf<S, K>(Items<S, K> keys, IEqualityComparer<K>? comparer) where S : struct, ISequence<S, K>
    {
        var table = new KeyTable<K>(comparer);
        foreach (K key in keys) table.Add(key, out _);
        return table;
    }
}
