namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The operators that make collections.
internal static partial class Operators
{
    public static T[] ToArray<S, T>(Items<S, T> source) where S : struct, ISequence<S, T>
    {
        using Cursor<S, T> cursor = source.InBulk();
        if (!S.IsDense)
        {
            var buffer = new Buffer<T>(S.IsIndexed ? cursor.Sequence.Length : int.MaxValue);
            while (cursor.MoveNext()) buffer.Add(cursor.Current);
            return buffer.Finish();
        }
        S sequence = cursor.Sequence;
        var items = new T[sequence.Length];
        for (int i = 0; i < items.Length; i++)
        {
            sequence.TryGet(i, out T item);
            items[i] = item;
        }
        sequence.End();
        return items;
    }

    public static List<T> ToList<S, T>(Items<S, T> source) where S : struct, ISequence<S, T>
    {
        var list = new List<T>();
        Unchecked.Adopt(list, ToArray(source));
        return list;
    }

    public static HashSet<T> ToHashSet<S, T>(Items<S, T> source, IEqualityComparer<T>? comparer = null) where S : struct, ISequence<S, T>
    {
        var set = new HashSet<T>(comparer);
        foreach (T item in source) set.Add(item);
        return set;
    }

    public static Dictionary<K, V> ToDictionary<S, K, V>(Items<S, KeyValuePair<K, V>> source, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, KeyValuePair<K, V>> where K : notnull =>
        ToDictionary(source, static pair => pair.Key, static pair => pair.Value, comparer);

    public static Dictionary<K, V> ToDictionary<S, K, V>(Items<S, (K, V)> source, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, (K, V)> where K : notnull =>
        ToDictionary(source, static pair => pair.Item1, static pair => pair.Item2, comparer);

    public static Dictionary<K, T> ToDictionary<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> where K : notnull =>
        ToDictionary<S, T, K, T>(source, keyOf, Itself, comparer);

    public static Dictionary<K, V> ToDictionary<S, T, K, V>(Items<S, T> source, Func<T, K> keyOf, Func<T, V> valueOf, IEqualityComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> where K : notnull
    {
        var dictionary = new Dictionary<K, V>(Math.Max(S.KnownCount(source.Sequence), 0), comparer);
        foreach (T item in source.AsSpan()) dictionary.Add(keyOf(item), valueOf(item));
        return dictionary;
    }
}
