using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The least and the greatest. Of equal items, such as the two zeros, the first wins.
internal static partial class Operators
{
    public static N? Min<S, N>(Items<S, N?> source) where S : struct, ISequence<S, N?> where N : struct =>
        TryGetExtreme(Values(source), -1, out N least) ? least : null;

    public static T? Min<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> => Found(TryGetExtreme(source, -1, out T least), least);

    public static T? Min<S, T>(Items<S, T> source, IComparer<T>? comparer) where S : struct, ISequence<S, T> =>
        Found(TryGetBest(source, comparer, -1, out T least), least);

    public static N? Min<S, T, N>(Items<S, T> source, Func<T, N?> selector) where S : struct, ISequence<S, T> where N : struct => Min(source.Select(selector));

    public static R? Min<S, T, R>(Items<S, T> source, Func<T, R> selector) where S : struct, ISequence<S, T> => Min(source.Select(selector));

    public static N? Max<S, N>(Items<S, N?> source) where S : struct, ISequence<S, N?> where N : struct =>
        TryGetExtreme(Values(source), 1, out N greatest) ? greatest : null;

    public static T? Max<S, T>(Items<S, T> source) where S : struct, ISequence<S, T> => Found(TryGetExtreme(source, 1, out T greatest), greatest);

    public static T? Max<S, T>(Items<S, T> source, IComparer<T>? comparer) where S : struct, ISequence<S, T> =>
        Found(TryGetBest(source, comparer, 1, out T greatest), greatest);

    public static N? Max<S, T, N>(Items<S, T> source, Func<T, N?> selector) where S : struct, ISequence<S, T> where N : struct => Max(source.Select(selector));

    public static R? Max<S, T, R>(Items<S, T> source, Func<T, R> selector) where S : struct, ISequence<S, T> => Max(source.Select(selector));

    public static T? MinBy<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IComparer<K>? comparer = null) where S : struct, ISequence<S, T> =>
        Found(TryGetBestBy(source, keyOf, comparer, -1, out T least), least);

    public static T? MaxBy<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IComparer<K>? comparer = null) where S : struct, ISequence<S, T> =>
        Found(TryGetBestBy(source, keyOf, comparer, 1, out T greatest), greatest);

    static T? Found<T>(bool found, T item) => found ? item : default(T) is null ? default : throw NoElements();

    /// <summary>The sign is -1 for the least, and 1 for the greatest.</summary>
    static bool TryGetExtreme<S, T>(Items<S, T> source, int sign, out T best) where S : struct, ISequence<S, T>
    {
        if (typeof(T) == typeof(int)) return TryGetNumber(source, sign, sign < 0 ? int.MaxValue : int.MinValue, out best);
        if (typeof(T) == typeof(long)) return TryGetNumber(source, sign, sign < 0 ? long.MaxValue : long.MinValue, out best);
        if (typeof(T) == typeof(float)) return TryGetNumber(source, sign, sign < 0 ? float.PositiveInfinity : float.NegativeInfinity, out best);
        if (typeof(T) == typeof(double)) return TryGetNumber(source, sign, sign < 0 ? double.PositiveInfinity : double.NegativeInfinity, out best);
        return TryGetBest(source, null, sign, out best);
    }

    /// <summary>A NaN is less than any number, and .NET stops at the first when it looks for the least.</summary>
    static bool TryGetNumber<S, T, N>(Items<S, T> source, int sign, N best, out T result) where S : struct, ISequence<S, T> where N : IComparisonOperators<N, N, bool>
    {
        // A way out of the loop would keep it from being unrolled or shared.
        bool stopsAtNaN = sign < 0 && !(S.IsIndexed && Purity.EffectsOf(source) <= Effects.MayFailChecks);
        using Cursor<S, T> cursor = source.AsSpan();
        (bool found, bool hasNaN, bool hasNumber) = (S.IsDense && cursor.Sequence.Length > 0, false, false);
        while (cursor.MoveNext())
        {
            N item = (N)(object)cursor.Current!, same = item;
            best = sign < 0 ? (item < best ? item : best) : (item > best ? item : best);
            (found, hasNaN, hasNumber) = (found | !S.IsDense, hasNaN | item != same, hasNumber | item == same);
            if (stopsAtNaN && item != same) break;
        }
        bool isNaN = sign < 0 ? hasNaN : !hasNumber;
        result = typeof(N) == typeof(float) && isNaN ? (T)(object)float.NaN : typeof(N) == typeof(double) && isNaN ? (T)(object)double.NaN : (T)(object)best;
        return found;
    }

    static bool TryGetBest<S, T>(Items<S, T> source, IComparer<T>? comparer, int sign, out T best) where S : struct, ISequence<S, T> =>
        TryGetBestBy(source, Itself, comparer, sign, out best);

    /// <summary>A null key wins only if all are null.</summary>
    static bool TryGetBestBy<S, T, K>(Items<S, T> source, Func<T, K> keyOf, IComparer<K>? comparer, int sign, out T best) where S : struct, ISequence<S, T>
    {
        using Cursor<S, T> cursor = source.GetEnumerator();
        bool found = cursor.TryPeel();
        best = cursor.Current;
        if (S.IsDense && !found) return false;
        K bestKey = S.IsDense ? keyOf(best) : default!;
        for (; cursor.MoveNext(); found = true)
        {
            K key = keyOf(cursor.Current);
            if (!S.IsDense && !found || key is not null && (bestKey is null || Beats(key, bestKey, comparer, sign)))
                (best, bestKey) = (cursor.Current, key);
        }
        return S.IsDense || found;
    }

    static bool Beats<K>(K key, K other, IComparer<K>? comparer, int sign) =>
        sign < 0 ? Comparisons.Precedes(key, other, comparer) : Comparisons.Follows(key, other, comparer);
}
