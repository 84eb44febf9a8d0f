using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// Sums, averages and folds. N is int, long, float, double or decimal, and one overload stands for all five.
internal static partial class Operators
{
    public static N? Sum<S, N>(Items<S, N?> source) where S : struct, ISequence<S, N?> where N : struct => Sum(Values(source));

    public static N Sum<S, N>(Items<S, N> source) where S : struct, ISequence<S, N>
    {
        if (typeof(N) == typeof(int)) return (N)(object)CheckedSum<S, N, int>(source);
        if (typeof(N) == typeof(long)) return (N)(object)CheckedSum<S, N, long>(source);
        if (typeof(N) == typeof(decimal)) return (N)(object)Total(source, 0m, out _);
        double sum = Total(source, 0.0, out _);
        return typeof(N) == typeof(float) ? (N)(object)(float)sum : (N)(object)sum;
    }

    public static N? Sum<S, T, N>(Items<S, T> source, Func<T, N?> selector) where S : struct, ISequence<S, T> where N : struct =>
        Sum(Values(source.Select(selector)));

    public static N Sum<S, T, N>(Items<S, T> source, Func<T, N> selector) where S : struct, ISequence<S, T> => Sum(source.Select(selector));

    public static R? Average<S, N, R>(Items<S, N?> source) where S : struct, ISequence<S, N?> where N : struct where R : struct =>
        TryAverage(Values(source), out R average) ? average : null;

    public static R Average<S, N, R>(Items<S, N> source) where S : struct, ISequence<S, N> =>
        TryAverage(source, out R average) ? average : throw NoElements();

    public static R? Average<S, T, N, R>(Items<S, T> source, Func<T, N?> selector) where S : struct, ISequence<S, T> where N : struct where R : struct =>
        TryAverage(Values(source.Select(selector)), out R average) ? average : null;

    public static R Average<S, T, N, R>(Items<S, T> source, Func<T, N> selector) where S : struct, ISequence<S, T> =>
        TryAverage(source.Select(selector), out R average) ? average : throw NoElements();

    public static T Aggregate<S, T>(Items<S, T> source, Func<T, T, T> func) where S : struct, ISequence<S, T>
    {
        using Cursor<S, T> cursor = source.AsSpan();
        (bool found, T result) = (cursor.TryPeel(), cursor.Current);
        if (S.IsDense && !found) throw NoElements();
        for (; cursor.MoveNext(); found = true) result = S.IsDense || found ? func(result, cursor.Current) : cursor.Current;
        return S.IsDense || found ? result : throw NoElements();
    }

    public static A Aggregate<S, T, A>(Items<S, T> source, A result, Func<A, T, A> func) where S : struct, ISequence<S, T>
    {
        foreach (T item in source.AsSpan()) result = func(result, item);
        return result;
    }

    public static R Aggregate<S, T, A, R>(Items<S, T> source, A seed, Func<A, T, A> func, Func<A, R> resultOf) where S : struct, ISequence<S, T> =>
        resultOf(Aggregate(source, seed, func));

    static Items<Selected<Filtered<S, N?>, N?, N>, N> Values<S, N>(Items<S, N?> source) where S : struct, ISequence<S, N?> where N : struct =>
        source.Where(static item => item.HasValue).Select(static item => item.GetValueOrDefault());

    static bool TryAverage<S, N, R>(Items<S, N> source, out R average) where S : struct, ISequence<S, N>
    {
        long count;
        if (typeof(N) == typeof(decimal))
        {
            decimal total = Total(source, 0m, out count);
            average = (R)(object)(count > 0 ? total / count : 0);
            return count > 0;
        }
        // Unless it has a span, .NET starts from the first item, which keeps a negative zero.
        double sum = typeof(N) == typeof(int) ? Total(source, 0L, out count)
            : typeof(N) == typeof(long) ? CheckedSum<S, N, long>(source, out count)
            : Total(source, source.IsSpan ? 0.0 : -0.0, out count);
        average = typeof(R) == typeof(float) ? (R)(object)(float)(sum / count) : (R)(object)(sum / count);
        return count > 0;
    }

    /// <summary>The sum in a type that is as wide or wider. An indexed sequence has too few <c>int</c>s to overflow a <c>long</c>.</summary>
    static A Total<S, N, A>(Items<S, N> source, A sum, out long count) where S : struct, ISequence<S, N> where A : IAdditionOperators<A, A, A>
    {
        using Cursor<S, N> cursor = source.AsSpan();
        long counted = 0;
        for (; cursor.MoveNext(); counted++)
        {
            N item = cursor.Current;
            A term = typeof(N) == typeof(int) ? (A)(object)(long)(int)(object)item!
                : typeof(N) == typeof(float) ? (A)(object)(double)(float)(object)item! : (A)(object)item!;
            sum = S.IsIndexed ? sum + term : checked(sum + term);
        }
        count = (S.Traits & Traits.Bulk) != 0 && S.IsDense ? cursor.Sequence.Length : counted;
        return sum;
    }

    static I CheckedSum<S, N, I>(Items<S, N> source) where S : struct, ISequence<S, N> where I : IBinaryInteger<I> => CheckedSum<S, N, I>(source, out _);

    /// <summary>
    /// Throws if any partial sum overflows. A long span is the exception: there .NET checks the sums of a vector's lanes instead, which depend
    /// on the processor, and we throw only if the total overflows, as .NET then must.
    /// </summary>
    static I CheckedSum<S, N, I>(Items<S, N> source, out long count) where S : struct, ISequence<S, N> where I : IBinaryInteger<I>
    {
        // A way out of the loop would keep it from being unrolled or shared, so overflow is reported afterwards unless that can show.
        bool checksLater = S.IsIndexed && Purity.EffectsOf(source) != Effects.Any || source.IsSpan;
        int bits = typeof(I) == typeof(int) ? 32 : 64, fewestInVectors = 4 * 256 / bits;
        (I sum, I overflows, I wraps, long counted) = (I.Zero, I.Zero, I.Zero, 0);
        foreach (N item in source.AsSpan())
        {
            I term = (I)(object)item!, next = checksLater ? sum + term : checked(sum + term);
            I overflow = (next ^ sum) & (next ^ term);
            overflows |= overflow;
            wraps += (overflow >> bits - 1) & (term >> bits - 1 | I.One);
            (sum, counted) = (next, counted + 1);
        }
        count = counted;
        bool onlyTotalCounts = source.IsSpan && S.KnownCount(source.Sequence) >= fewestInVectors;
        return checksLater && (onlyTotalCounts ? wraps != I.Zero : overflows < I.Zero) ? throw new OverflowException() : sum;
    }
}
