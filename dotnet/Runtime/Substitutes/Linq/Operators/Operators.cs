using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>
/// The members of <see cref="Enumerable"/>, as .NET 10 has them. The compiler takes the first overload that fits, so those for special
/// sequences come first. It has checked that no sequence or delegate is null, and gives an optional parameter its type's default.
/// </summary>
[SubstituteFor("System.Linq.Enumerable")]
internal static partial class Operators
{
    public static IEnumerable<T> AsEnumerable<T>(IEnumerable<T> source) => source;

    public static IEnumerable<T> Empty<T>() => Array.Empty<T>();

    public static IEnumerable<int> Range(int start, int count)
    {
        if (count < 0 | (long)start + count - 1 > int.MaxValue) throw new ArgumentOutOfRangeException(nameof(count));
        return new Chain<Integers, int>(new(start, count));
    }

    public static IEnumerable<T> Repeat<T>(T element, int count) =>
        count < 0 ? throw new ArgumentOutOfRangeException(nameof(count)) : new Chain<Repeated<T>, T>(new(element, count));

    public static IEnumerable<T> InfiniteSequence<T>(T start, T step) where T : IAdditionOperators<T, T, T>
    {
        for (; ; start += step) yield return start;
    }

    public static IEnumerable<T> Sequence<T>(T start, T endInclusive, T step) where T : INumber<T>
    {
        if (T.IsNaN(start)) throw new ArgumentOutOfRangeException(nameof(start));
        if (T.IsNaN(endInclusive)) throw new ArgumentOutOfRangeException(nameof(endInclusive));
        if (T.IsNaN(step) || T.IsZero(step) && start != endInclusive) throw new ArgumentOutOfRangeException(nameof(step));
        if (step > T.Zero ? endInclusive < start : endInclusive > start) throw new ArgumentOutOfRangeException(nameof(endInclusive));
        return Steps(start, endInclusive, step);
    }

    /// <summary>Ends early if a step wraps around, or is lost in rounding.</summary>
    static IEnumerable<T> Steps<T>(T current, T last, T step) where T : INumber<T>
    {
        while (true)
        {
            yield return current;
            T next = current + step;
            if (step > T.Zero ? next > last || next <= current : next < last || next >= current) yield break;
            current = next;
        }
    }

    static T Itself<T>(T item) => item;

    static InvalidOperationException NoElements() => new("Sequence contains no elements");

    static InvalidOperationException NoMatch() => new("Sequence contains no matching element");
}
