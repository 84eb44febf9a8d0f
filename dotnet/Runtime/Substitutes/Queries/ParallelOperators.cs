using static Hybridizer.Runtime.CUDAImports.Substitutes.Queries.Operators;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>The operators that only PLINQ has, or to which it leaves more freedom. The rest are <see cref="Operators"/>.</summary>
internal static class ParallelOperators
{
    public static int Sum<S>(Query<S, int> source) where S : IStage<int>
    {
        long sum = AddInAnyOrder<S, int, long>(source).Sum;
        RequireNoOverflow(sum == (int)sum);
        return (int)sum;
    }

    public static float Sum<S>(Query<S, float> source) where S : IStage<float> =>
        (float)AddInAnyOrder<S, float, double>(source).Sum;

    public static double Sum<S>(Query<S, double> source) where S : IStage<double> =>
        AddInAnyOrder<S, double, double>(source).Sum;

    public static decimal Sum<S>(Query<S, decimal> source) where S : IStage<decimal> =>
        AddInAnyOrder<S, decimal, decimal>(source).Sum;

    public static float Average<S>(Query<S, float> source) where S : IStage<float> =>
        (float)Mean(AddInAnyOrder<S, float, double>(source));

    public static double Average<S>(Query<S, double> source) where S : IStage<double> =>
        Mean(AddInAnyOrder<S, double, double>(source));

    public static decimal Average<S>(Query<S, decimal> source) where S : IStage<decimal> =>
        Mean(AddInAnyOrder<S, decimal, decimal>(source));

    public static T Aggregate<S, T>(Query<S, T> source, Func<T, T, T> func) where S : IStage<T>
    {
        var (exists, value) = Reducer.Reduce<S, T, Combiner<T>, (bool, T)>(source.Stage, new(func));
        NotEmpty(exists ? 1 : 0);
        return value;
    }

    public static R Aggregate<S, T, A, R>(Query<S, T> source, Func<A> seedFactory, Func<A, T, A> update,
        Func<A, A, A> combine, Func<A, R> resultSelector) where S : IStage<T> =>
        resultSelector(Reducer.Reduce<S, T, Accumulator<T, A>, A>(source.Stage, new(default!, seedFactory, update, combine)));

    public static R Aggregate<S, T, A, R>(Query<S, T> source, A seed, Func<A, T, A> update, Func<A, A, A> combine,
        Func<A, R> resultSelector) where S : IStage<T> =>
        resultSelector(Reducer.Reduce<S, T, Accumulator<T, A>, A>(source.Stage, new(seed, null, update, combine)));

    public static void ForAll<S, T>(Query<S, T> source, Action<T> action) where S : IStage<T>
    {
        S stage = source.Stage;
        for (int i = 0, length = stage.Length; i < length; i++)
        {
            Spread.TunedLoop();
            if (stage.TryGet(i, out T item)) action(item);
        }
    }
}
