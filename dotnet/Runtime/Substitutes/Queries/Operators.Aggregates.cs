using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

// The compiler turns the selector or the predicate of an overload into a Select or a Where.
internal static partial class Operators
{
    public static int Count<S, T>(Query<S, T> source) where S : IStage<T> =>
        S.IsDense & S.IsStored ? source.Stage.Length : Reducer.Reduce<S, T, Counter<T>, int>(source.Stage, default);

    public static long LongCount<S, T>(Query<S, T> source) where S : IStage<T> => Count(source);

    // .NET adds a long span in the lanes of vectors, so there only the total is sure to be checked.
    public static int Sum(Query<Stored<int>, int> source) =>
        AddChecked<Stored<int>, int, long>(source, checksOnlyTotal: source.Stage is { IsSpan: true, Length: >= 32 }).Sum;

    public static long Sum(Query<Stored<long>, long> source) =>
        AddChecked<Stored<long>, long, Int128>(source, checksOnlyTotal: source.Stage is { IsSpan: true, Length: >= 16 }).Sum;

    public static int Sum<S>(Query<S, int> source) where S : IStage<int> => AddChecked<S, int, long>(source).Sum;

    public static long Sum<S>(Query<S, long> source) where S : IStage<long> => AddChecked<S, long, Int128>(source).Sum;

    public static float Sum<S>(Query<S, float> source) where S : IStage<float> => (float)AddInOrder(source, 0).Sum;

    public static double Sum<S>(Query<S, double> source) where S : IStage<double> => AddInOrder(source, 0).Sum;

    public static decimal Sum<S>(Query<S, decimal> source) where S : IStage<decimal> => AddDecimals(source).Sum;

    public static double Average<S>(Query<S, int> source) where S : IStage<int> => Mean(AddInAnyOrder<S, int, long>(source));

    public static double Average<S>(Query<S, long> source) where S : IStage<long> => Mean(AddChecked<S, long, Int128>(source));

    public static float Average<S>(Query<S, float> source) where S : IStage<float> => (float)MeanInOrder(source);

    public static double Average<S>(Query<S, double> source) where S : IStage<double> => MeanInOrder(source);

    public static decimal Average<S>(Query<S, decimal> source) where S : IStage<decimal> => Mean(AddDecimals(source));

    public static int Min<S>(Query<S, int> source) where S : IStage<int> => Choose(source, int.MaxValue, isMax: false);

    public static int Max<S>(Query<S, int> source) where S : IStage<int> => Choose(source, int.MinValue, isMax: true);

    public static long Min<S>(Query<S, long> source) where S : IStage<long> => Choose(source, long.MaxValue, isMax: false);

    public static long Max<S>(Query<S, long> source) where S : IStage<long> => Choose(source, long.MinValue, isMax: true);

    public static float Min<S>(Query<S, float> source) where S : IStage<float> =>
        Choose(source, float.PositiveInfinity, isMax: false);

    public static float Max<S>(Query<S, float> source) where S : IStage<float> =>
        Choose(source, float.NegativeInfinity, isMax: true);

    public static double Min<S>(Query<S, double> source) where S : IStage<double> =>
        Choose(source, double.PositiveInfinity, isMax: false);

    public static double Max<S>(Query<S, double> source) where S : IStage<double> =>
        Choose(source, double.NegativeInfinity, isMax: true);

    public static T Min<S, T>(Query<S, T> source, IComparer<T>? comparer) where S : IStage<T> =>
        MinBy(source, null, comparer);

    public static T Max<S, T>(Query<S, T> source, IComparer<T>? comparer) where S : IStage<T> =>
        MaxBy(source, null, comparer);

    public static IGrouping<K, E>? MinBy<K, E, R>(Query<Groups<K, E>, IGrouping<K, E>> source,
        Func<IGrouping<K, E>, R> keySelector, IComparer<R>? comparer) => Choose(source.Stage, keySelector, comparer, isMax: false);

    public static IGrouping<K, E>? MaxBy<K, E, R>(Query<Groups<K, E>, IGrouping<K, E>> source,
        Func<IGrouping<K, E>, R> keySelector, IComparer<R>? comparer) => Choose(source.Stage, keySelector, comparer, isMax: true);

    public static T MinBy<S, T, K>(Query<S, T> source, Func<T, K>? keySelector, IComparer<K>? comparer)
        where S : IStage<T> => Choose(source, new KeyChooser<T, K>(keySelector, comparer, isMax: false));

    public static T MaxBy<S, T, K>(Query<S, T> source, Func<T, K>? keySelector, IComparer<K>? comparer)
        where S : IStage<T> => Choose(source, new KeyChooser<T, K>(keySelector, comparer, isMax: true));

    internal static Total<W> AddInAnyOrder<S, T, W>(Query<S, T> source)
        where S : IStage<T> where T : INumber<T> where W : INumber<W> =>
        Reducer.Reduce<S, T, Adder<T, W>, Total<W>>(source.Stage, default);

    internal static double Mean<W>(Total<W> total) where W : INumber<W> =>
        double.CreateTruncating(total.Sum) / NotEmpty(total.Count);

    internal static decimal Mean(Total<decimal> total) => total.Sum / NotEmpty(total.Count);

    internal static int NotEmpty(int count) =>
        count != 0 ? count : throw new InvalidOperationException("Sequence contains no elements");

    internal static void RequireNoOverflow(bool fits)
    {
        if (!fits) throw new OverflowException("Arithmetic operation resulted in an overflow.");
    }

    static Total<T> AddChecked<S, T, W>(Query<S, T> source, bool checksOnlyTotal = false)
        where S : IStage<T> where T : INumber<T>, IMinMaxValue<T> where W : INumber<W>
    {
        var total = Reducer.Reduce<S, T, CheckedAdder<T, W>, RunningTotal<W>>(source.Stage, default);
        var (least, greatest) = checksOnlyTotal ? (total.Sum, total.Sum) : (total.Least, total.Greatest);
        RequireNoOverflow(least >= W.CreateTruncating(T.MinValue) & greatest <= W.CreateTruncating(T.MaxValue));
        return new(T.CreateTruncating(total.Sum), total.Count);
    }

    /// <summary>Unless it has a span, .NET starts from the first item, which keeps a negative zero.</summary>
    static double MeanInOrder<S, T>(Query<S, T> source) where S : IStage<T> where T : INumber<T> =>
        Mean(AddInOrder(source, source.Stage is Stored<T> { IsSpan: true } ? 0.0 : -0.0));

    /// <summary>The whole GPU computes the terms. The loop that adds them is a plain one, which keeps its order.</summary>
    static Total<double> AddInOrder<S, T>(Query<S, T> source, double sum) where S : IStage<T> where T : INumber<T>
    {
        var terms = Store(source);
        for (int i = 0, count = terms.Length; i < count; i++) sum += double.CreateTruncating(terms.At(i));
        return new(sum, terms.Length);
    }

    static Total<decimal> AddDecimals<S>(Query<S, decimal> source) where S : IStage<decimal>
    {
        var terms = Store(source);
        var total = Reducer.Reduce<Reread<S, decimal>, decimal, DecimalAdder, DecimalTotal>(terms, default);
        if (total.IsExact) return new(total.Sum, terms.Length);
        decimal sum = 0;
        for (int i = 0; i < terms.Length; i++)
        {
            Spread.Alone();
            sum += terms.At(i);
        }
        return new(sum, terms.Length);
    }

    /// <summary>A NaN is less than any number.</summary>
    static T Choose<S, T>(Query<S, T> source, T worst, bool isMax) where S : IStage<T> where T : INumber<T>
    {
        var found = Reducer.Reduce<S, T, NumberChooser<T>, Extreme<T>>(source.Stage, new(worst, isMax));
        int count = NotEmpty(found.Count);
        return (isMax ? found.NaNs == count : found.NaNs > 0) ? T.CreateTruncating(double.NaN) : found.Value;
    }

    static IGrouping<K, E>? Choose<K, E, R>(Groups<K, E> groups, Func<IGrouping<K, E>, R> keySelector, IComparer<R>? comparer, bool isMax)
    {
        R[] keys = groups.Map(keySelector);
        var positions = new Query<Numbers, int>(new(0, keys.Length));
        return keys.Length == 0 ? null : groups.At(Choose(positions, new KeyChooser<int, R>(group => keys[group], comparer, isMax)));
    }

    static T Choose<S, T, K>(Query<S, T> source, KeyChooser<T, K> chooser) where S : IStage<T>
    {
        var best = Reducer.Reduce<S, T, KeyChooser<T, K>, Best<T, K>>(source.Stage, chooser);
        NotEmpty(best.Exists || default(T) == null ? 1 : 0);
        return best.Item;
    }
}
