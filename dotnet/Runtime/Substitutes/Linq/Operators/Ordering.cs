namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The operators that order.
internal static partial class Operators
{
    public static IOrderedEnumerable<T> Order<S, T>(Items<S, T> source, IComparer<T>? comparer = null) where S : struct, ISequence<S, T> =>
        OrderBy(source, Itself, comparer);

    public static IOrderedEnumerable<T> OrderDescending<S, T>(Items<S, T> source, IComparer<T>? comparer = null) where S : struct, ISequence<S, T> =>
        OrderByDescending(source, Itself, comparer);

    public static IOrderedEnumerable<T> OrderBy<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        new OrderedChain<S, T, Key<T, K>>(source.Sequence, new(keyOf, comparer, false));

    public static IOrderedEnumerable<T> OrderByDescending<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> =>
        new OrderedChain<S, T, Key<T, K>>(source.Sequence, new(keyOf, comparer, true));

    public static IOrderedEnumerable<T> ThenBy<S, T, L, K>(Items<Ordered<S, T, L>, T> source, Func<T, K> keyOf, IComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> where L : struct, IKeys<T> =>
        new OrderedChain<S, T, Then<T, L, Key<T, K>>>(source.Sequence.Source, new(source.Sequence.Keys, new(keyOf, comparer, false)));

    public static IOrderedEnumerable<T> ThenBy<T, K>(Items<Unknown<T>, T> source, Func<T, K> keyOf, IComparer<K>? comparer = null) =>
        ((IOrderedEnumerable<T>)source.Sequence.Source).CreateOrderedEnumerable(keyOf, comparer, false);

    public static IOrderedEnumerable<T> ThenByDescending<S, T, L, K>(Items<Ordered<S, T, L>, T> source, Func<T, K> keyOf, IComparer<K>? comparer = null)
        where S : struct, ISequence<S, T> where L : struct, IKeys<T> =>
        new OrderedChain<S, T, Then<T, L, Key<T, K>>>(source.Sequence.Source, new(source.Sequence.Keys, new(keyOf, comparer, true)));

    public static IOrderedEnumerable<T> ThenByDescending<T, K>(Items<Unknown<T>, T> source, Func<T, K> keyOf, IComparer<K>? comparer = null) =>
        ((IOrderedEnumerable<T>)source.Sequence.Source).CreateOrderedEnumerable(keyOf, comparer, true);

    public static IEnumerable<T> Shuffle<S, T>(Items<S, T> source) where S : struct, ISequence<S, T>
    {
        T[] items = ToArray(source);
        for (int left = items.Length; left > 0; left--)
        {
            int chosen = Random.Shared.Next(left);
            yield return items[chosen];
            items[chosen] = items[left - 1];
        }
    }
}
