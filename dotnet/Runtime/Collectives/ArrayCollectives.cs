using System.Numerics;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// Reductions, scans and sorts of resident arrays, on the runner's GPU and stream. The compiler finds the calls in the
/// application, and puts just those into the satellite.
/// </summary>
public static class ArrayCollectives
{
    /// <summary>The sum of the items. Integers wrap around.</summary>
    public static T Sum<T>(this HybRunner runner, ResidentArray<T> items, ItemCount count = default)
        where T : unmanaged, INumber<T> =>
        new CollectiveCall(runner, nameof(Sum), items, count).Reduce(T.Zero);

    /// <summary>Leaves <see cref="Sum"/> in the first element of <paramref name="result"/>.</summary>
    public static void SumInto<T>(
        this HybRunner runner, ResidentArray<T> items, ResidentArray<T> result, ItemCount count = default)
        where T : unmanaged, INumber<T> =>
        new CollectiveCall(runner, nameof(Sum), items, count).ReduceInto(result, T.Zero);

    /// <summary>The least item, as <c>Math.Min</c> picks it. Of no items, the greatest value of the type.</summary>
    public static T Min<T>(this HybRunner runner, ResidentArray<T> items, ItemCount count = default)
        where T : unmanaged, INumber<T> =>
        new CollectiveCall(runner, nameof(Min), items, count).Reduce(Greatest<T>());

    /// <summary>Leaves <see cref="Min"/> in the first element of <paramref name="result"/>.</summary>
    public static void MinInto<T>(
        this HybRunner runner, ResidentArray<T> items, ResidentArray<T> result, ItemCount count = default)
        where T : unmanaged, INumber<T> =>
        new CollectiveCall(runner, nameof(Min), items, count).ReduceInto(result, Greatest<T>());

    /// <summary>The greatest item, as <c>Math.Max</c> picks it. Of no items, the least value of the type.</summary>
    public static T Max<T>(this HybRunner runner, ResidentArray<T> items, ItemCount count = default)
        where T : unmanaged, INumber<T> =>
        new CollectiveCall(runner, nameof(Max), items, count).Reduce(Least<T>());

    /// <summary>Leaves <see cref="Max"/> in the first element of <paramref name="result"/>.</summary>
    public static void MaxInto<T>(
        this HybRunner runner, ResidentArray<T> items, ResidentArray<T> result, ItemCount count = default)
        where T : unmanaged, INumber<T> =>
        new CollectiveCall(runner, nameof(Max), items, count).ReduceInto(result, Least<T>());

    /// <summary>Combines the items in any order. Combining <paramref name="identity"/> must change nothing.</summary>
    public static T Reduce<T, TOp>(
        this HybRunner runner, ResidentArray<T> items, T identity, TOp op, ItemCount count = default)
        where T : unmanaged where TOp : unmanaged, IOperator<T> =>
        new CollectiveCall(runner, nameof(Reduce), items, count).Reduce(identity, op);

    /// <summary>Leaves <see cref="Reduce"/> in the first element of <paramref name="result"/>.</summary>
    public static void ReduceInto<T, TOp>(
        this HybRunner runner, ResidentArray<T> items, ResidentArray<T> result, T identity, TOp op,
        ItemCount count = default)
        where T : unmanaged where TOp : unmanaged, IOperator<T> =>
        new CollectiveCall(runner, nameof(Reduce), items, count).ReduceInto(result, identity, op);

    /// <summary>Each result is the sum of the items up to its own. The two arrays can be one.</summary>
    public static void InclusiveSum<T>(
        this HybRunner runner, ResidentArray<T> items, ResidentArray<T> results, ItemCount count = default)
        where T : unmanaged, INumber<T> =>
        new CollectiveCall(runner, nameof(InclusiveSum), items, count).Scan(results, T.Zero);

    /// <summary>Each result is the sum of the items before its own. The two arrays can be one.</summary>
    public static void ExclusiveSum<T>(
        this HybRunner runner, ResidentArray<T> items, ResidentArray<T> results, ItemCount count = default)
        where T : unmanaged, INumber<T> =>
        new CollectiveCall(runner, nameof(ExclusiveSum), items, count).Scan(results, T.Zero);

    /// <summary>Each result combines the items up to its own, in order.</summary>
    public static void InclusiveScan<T, TOp>(
        this HybRunner runner, ResidentArray<T> items, ResidentArray<T> results, TOp op, ItemCount count = default)
        where T : unmanaged where TOp : unmanaged, IOperator<T> =>
        new CollectiveCall(runner, nameof(InclusiveScan), items, count).Scan(results, default, op);

    /// <summary>Each result combines <paramref name="initial"/> and the items before its own, in order.</summary>
    public static void ExclusiveScan<T, TOp>(
        this HybRunner runner, ResidentArray<T> items, ResidentArray<T> results, T initial, TOp op,
        ItemCount count = default)
        where T : unmanaged where TOp : unmanaged, IOperator<T> =>
        new CollectiveCall(runner, nameof(ExclusiveScan), items, count).Scan(results, initial, op);

    /// <summary>Sorts numbers or enums in place, the least first.</summary>
    public static void Sort<TKey>(this HybRunner runner, ResidentArray<TKey> keys, ItemCount count = default)
        where TKey : unmanaged =>
        new CollectiveCall(runner, nameof(Sort), keys, count).Sort();

    /// <summary>As <see cref="Sort"/>. Values move with their keys; equal keys keep their order.</summary>
    public static void SortPairs<TKey, TValue>(
        this HybRunner runner, ResidentArray<TKey> keys, ResidentArray<TValue> values, ItemCount count = default)
        where TKey : unmanaged where TValue : unmanaged =>
        new CollectiveCall(runner, nameof(SortPairs), keys, count).Sort(values);

    /// <summary>Sorts numbers or enums in place, the greatest first.</summary>
    public static void SortDescending<TKey>(this HybRunner runner, ResidentArray<TKey> keys, ItemCount count = default)
        where TKey : unmanaged =>
        new CollectiveCall(runner, nameof(SortDescending), keys, count).Sort();

    /// <summary>As <see cref="SortDescending"/>. Values move with their keys; equal keys keep their order.</summary>
    public static void SortPairsDescending<TKey, TValue>(
        this HybRunner runner, ResidentArray<TKey> keys, ResidentArray<TValue> values, ItemCount count = default)
        where TKey : unmanaged where TValue : unmanaged =>
        new CollectiveCall(runner, nameof(SortPairsDescending), keys, count).Sort(values);

    /// <summary>Fills <paramref name="top"/> with the greatest keys, the greatest first.</summary>
    public static void TopK<TKey>(
        this HybRunner runner, ResidentArray<TKey> keys, ResidentArray<TKey> top, ItemCount count = default)
        where TKey : unmanaged =>
        new CollectiveCall(runner, nameof(TopK), keys, count).Top(top);

    /// <summary>As <see cref="TopK"/>, with each key's value. Of equal keys, the earlier comes first.</summary>
    public static void TopKPairs<TKey, TValue>(
        this HybRunner runner, ResidentArray<TKey> keys, ResidentArray<TValue> values, ResidentArray<TKey> top,
        ResidentArray<TValue> topValues, ItemCount count = default)
        where TKey : unmanaged where TValue : unmanaged =>
        new CollectiveCall(runner, nameof(TopKPairs), keys, count).Top(top, values, topValues);

    /// <summary>What the compiler makes an operator's device function from.</summary>
    internal static T Apply<T, TOp>(TOp op, T a, T b) where TOp : IOperator<T> => op.Apply(a, b);

    static T Greatest<T>() where T : INumber<T> => T.CreateSaturating(double.PositiveInfinity);

    static T Least<T>() where T : INumber<T> => T.CreateSaturating(double.NegativeInfinity);
}
