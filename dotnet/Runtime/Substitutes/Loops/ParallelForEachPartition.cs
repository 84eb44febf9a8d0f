using System.Collections.Concurrent;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary><c>Parallel.ForEach</c> over a partitioner is the one over its items.</summary>
[SubstituteFor("System.Threading.Tasks.Parallel")]
internal static class ParallelForEachPartition
{
    public static ParallelLoopResult ForEach<T>(Partitioner<T> source, Action<T> body) =>
        Parallel.ForEach(Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T>(Partitioner<T> source, ParallelOptions parallelOptions, Action<T> body) =>
        Parallel.ForEach(Partitions.ItemsOf(source), parallelOptions, body);

    public static ParallelLoopResult ForEach<T>(Partitioner<T> source, Action<T, ParallelLoopState> body) =>
        Parallel.ForEach(Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T>(Partitioner<T> source, ParallelOptions parallelOptions,
        Action<T, ParallelLoopState> body) =>
        Parallel.ForEach(Partitions.ItemsOf(source), parallelOptions, body);

    public static ParallelLoopResult ForEach<T, TLocal>(Partitioner<T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Parallel.ForEach(Partitions.ItemsOf(source), localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T, TLocal>(Partitioner<T> source, ParallelOptions parallelOptions, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Parallel.ForEach(Partitions.ItemsOf(source), parallelOptions, localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T>(OrderablePartitioner<T> source, Action<T, ParallelLoopState, long> body) =>
        Parallel.ForEach(Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T>(OrderablePartitioner<T> source, ParallelOptions parallelOptions,
        Action<T, ParallelLoopState, long> body) =>
        Parallel.ForEach(Partitions.ItemsOf(source), parallelOptions, body);

    public static ParallelLoopResult ForEach<T, TLocal>(OrderablePartitioner<T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Parallel.ForEach(Partitions.ItemsOf(source), localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T, TLocal>(OrderablePartitioner<T> source, ParallelOptions parallelOptions,
        Func<TLocal> localInit, Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Parallel.ForEach(Partitions.ItemsOf(source), parallelOptions, localInit, body, localFinally);
}
