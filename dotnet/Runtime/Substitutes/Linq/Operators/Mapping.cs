namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The operators that map, filter and combine items as they pass.
internal static partial class Operators
{
    public static IEnumerable<R> Select<S, T, R>(Items<S, T> source, Func<T, R> selector) where S : struct, ISequence<S, T> =>
        source.Select(selector).AsChain();

    public static IEnumerable<R> Select<S, T, R>(Items<S, T> source, Func<T, int, R> selector) where S : struct, ISequence<S, T> =>
        new Chain<SelectedWithIndex<S, T, R>, R>(new(source.Sequence, selector));

    public static IEnumerable<(int, T)> Index<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> => Select<S, T, (int, T)>(source, WithIndex);

    public static IEnumerable<T> Where<S, T>(Items<S, T> source, Func<T, bool> predicate) where S : struct, ISequence<S, T> =>
        source.Where(predicate).AsChain();

    public static IEnumerable<T> Where<S, T>(Items<S, T> source, Func<T, int, bool> predicate) where S : struct, ISequence<S, T> =>
        new Chain<FilteredWithIndex<S, T>, T>(new(source.Sequence, predicate));

    public static IEnumerable<T> Cast<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> => source.AsChain();

    public static IEnumerable<R> Cast<S, T, R>(Items<S, T> source) where S : struct, ISequence<S, T> => source.Select(As<T, R>).AsChain();

    public static IEnumerable<T> OfType<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> => source.Where(IsSet).AsChain();

    public static IEnumerable<R> OfType<S, T, R>(Items<S, T> source) where S : struct, ISequence<S, T> =>
        source.Where(Is<T, R>).Select(As<T, R>).AsChain();

    public static IEnumerable<R> Zip<SA, A, SB, B, R>(Items<SA, A> first, Items<SB, B> second, Func<A, B, R> selector)
        where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B> =>
        new Chain<Zipped<SA, A, SB, B, R>, R>(new(first.Sequence, second.Sequence, selector));

    public static IEnumerable<(A, B)> Zip<SA, A, SB, B>(Items<SA, A> first, Items<SB, B> second)
        where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B> =>
        Zip<SA, A, SB, B, (A, B)>(first, second, Pair);

    public static IEnumerable<(A, B, C)> Zip<SA, A, SB, B, SC, C>(Items<SA, A> first, Items<SB, B> second, Items<SC, C> third)
        where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B> where SC : struct, ISequence<SC, C> =>
        Zip<Zipped<SA, A, SB, B, (A, B)>, (A, B), SC, C, (A, B, C)>(new(new(first.Sequence, second.Sequence, Pair)), third, Triple);

    public static IEnumerable<T> Concat<SA, SB, T>(Items<SA, T> first, Items<SB, T> second)
        where SA : struct, ISequence<SA, T> where SB : struct, ISequence<SB, T> =>
        new Chain<Concatenated<SA, SB, T>, T>(new(first.Sequence, second.Sequence));

    public static IEnumerable<T> Append<S, T>(Items<S, T> source, T element) where S : struct, ISequence<S, T> => Concat(source, One(element));

    public static IEnumerable<T> Prepend<S, T>(Items<S, T> source, T element) where S : struct, ISequence<S, T> => Concat(One(element), source);

    public static IEnumerable<T> DefaultIfEmpty<S, T>(Items<S, T> source, T fallback = default!) where S : struct, ISequence<S, T> =>
        new Chain<Defaulted<S, T>, T>(new(source.Sequence, fallback));

    public static IEnumerable<T> Reverse<T>(T[] source) => Reverse(Sources.From(source ?? throw new ArgumentNullException(nameof(source))));

    public static IEnumerable<T> Reverse<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> =>
        new Chain<Reversed<S, T>, T>(new(source.Sequence));

    public static IEnumerable<R> SelectMany<S, T, R>(Items<S, T> source, Func<T, IEnumerable<R>> selector) where S : struct, ISequence<S, T> =>
        new Chain<Flattened<S, T, R>, R>(new(source.Sequence, selector));

    public static IEnumerable<R> SelectMany<S, T, R>(Items<S, T> source, Func<T, int, IEnumerable<R>> selector) where S : struct, ISequence<S, T> =>
        SelectMany<S, T, R, R>(source, selector, Second);

    public static IEnumerable<R> SelectMany<S, T, C, R>(Items<S, T> source, Func<T, IEnumerable<C>> selector, Func<T, C, R> resultOf)
        where S : struct, ISequence<S, T>
    {
        foreach (T outer in source)
            foreach (C inner in selector(outer)) yield return resultOf(outer, inner);
    }

    public static IEnumerable<R> SelectMany<S, T, C, R>(Items<S, T> source, Func<T, int, IEnumerable<C>> selector, Func<T, C, R> resultOf)
        where S : struct, ISequence<S, T>
    {
        int count = 0;
        foreach (T outer in source)
        {
            count = Plainly.Next<S, T>(count);
            foreach (C inner in selector(outer, count - 1)) yield return resultOf(outer, inner);
        }
    }

    static Items<Repeated<T>, T> One<T>(T item) => new(new(item, 1));

    static (int, T) WithIndex<T>(T item, int index) => (index, item);

    static (A, B) Pair<A, B>(A a, B b) => (a, b);

    static (A, B, C) Triple<A, B, C>((A, B) pair, C c) => (pair.Item1, pair.Item2, c);

    static B Second<A, B>(A a, B b) => b;

    static bool IsSet<T>(T item) => item is not null;

    static bool Is<T, R>(T item) => item is R;

    static R As<T, R>(T item) => (R)(object?)item!;
}
