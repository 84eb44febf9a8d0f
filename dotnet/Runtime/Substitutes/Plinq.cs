using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>
/// PLINQ on one thread, where it is plain LINQ. A <see cref="ParallelQuery{T}"/> is then any sequence, and the compiler
/// takes the operator of <see cref="Enumerable"/> wherever there is one. These are the others.
/// </summary>
[SubstituteFor("System.Linq.ParallelEnumerable")]
internal static class Plinq
{
    public static ParallelQuery<T> AsParallel<T>(IEnumerable<T> source) =>
        Unsafe.As<ParallelQuery<T>>(source ?? throw new ArgumentNullException(nameof(source)));

    public static IEnumerable<T> AsSequential<T>(ParallelQuery<T> source) => AsParallel(source);

    public static ParallelQuery<T> AsOrdered<T>(ParallelQuery<T> source) => AsParallel(source);

    public static ParallelQuery<T> AsUnordered<T>(ParallelQuery<T> source) => AsParallel(source);

    public static ParallelQuery<T> WithExecutionMode<T>(ParallelQuery<T> source, ParallelExecutionMode executionMode) =>
        AsParallel(source);

    public static ParallelQuery<T> WithMergeOptions<T>(ParallelQuery<T> source, ParallelMergeOptions mergeOptions) =>
        AsParallel(source);

    public static ParallelQuery<T> WithDegreeOfParallelism<T>(ParallelQuery<T> source, int degreeOfParallelism) =>
        degreeOfParallelism is < 1 or > 512 ? throw new ArgumentOutOfRangeException(nameof(degreeOfParallelism)) : AsParallel(source);

    /// <summary>PLINQ promises only to look at the token now and then.</summary>
    public static ParallelQuery<T> WithCancellation<T>(ParallelQuery<T> source, CancellationToken cancellationToken)
    {
        cancellationToken.ThrowIfCancellationRequested();
        return AsParallel(source);
    }

    public static void ForAll<T>(ParallelQuery<T> source, Action<T> action)
    {
        ArgumentNullException.ThrowIfNull(action);
        foreach (T item in AsSequential(source)) action(item);
    }

    public static R Aggregate<T, A, R>(ParallelQuery<T> source, A seed, Func<A, T, A> updateAccumulatorFunc,
        Func<A, A, A> combineAccumulatorsFunc, Func<A, R> resultSelector) =>
        AsSequential(source).Aggregate(seed, updateAccumulatorFunc, resultSelector);

    public static R Aggregate<T, A, R>(ParallelQuery<T> source, Func<A> seedFactory, Func<A, T, A> updateAccumulatorFunc,
        Func<A, A, A> combineAccumulatorsFunc, Func<A, R> resultSelector) =>
        AsSequential(source).Aggregate(seedFactory(), updateAccumulatorFunc, resultSelector);
}
