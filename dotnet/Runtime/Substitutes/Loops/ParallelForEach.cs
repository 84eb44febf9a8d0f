using System.Collections.Concurrent;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary><c>Parallel.ForEach</c>, as a loop over the positions of the items.</summary>
[SubstituteFor("System.Threading.Tasks.Parallel")]
internal static class ParallelForEach
{
    const int FirstBatch = 1 << 8, LargestBatch = 1 << 20;

    public static ParallelLoopResult ForEach<T>(IEnumerable<T> source, Action<T> body) =>
        Run(new Loop(false), source, body);

    public static ParallelLoopResult ForEach<T>(IEnumerable<T> source, ParallelOptions parallelOptions, Action<T> body) =>
        Run(Loop.With(parallelOptions, false), source, body);

    public static ParallelLoopResult ForEach<T>(IEnumerable<T> source, Action<T, ParallelLoopState> body) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), source, body);

    public static ParallelLoopResult ForEach<T>(IEnumerable<T> source, ParallelOptions parallelOptions,
        Action<T, ParallelLoopState> body) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), source, body);

    public static ParallelLoopResult ForEach<T, TLocal>(IEnumerable<T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), source, localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T, TLocal>(IEnumerable<T> source, ParallelOptions parallelOptions, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), source, localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T>(IEnumerable<T> source, Action<T, ParallelLoopState, long> body) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), source, body);

    public static ParallelLoopResult ForEach<T>(IEnumerable<T> source, ParallelOptions parallelOptions,
        Action<T, ParallelLoopState, long> body) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), source, body);

    public static ParallelLoopResult ForEach<T, TLocal>(IEnumerable<T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), source, localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T, TLocal>(IEnumerable<T> source, ParallelOptions parallelOptions, Func<TLocal> localInit,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), source, localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T>(Partitioner<T> source, Action<T> body) =>
        Run(new Loop(false), Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T>(Partitioner<T> source, ParallelOptions parallelOptions, Action<T> body) =>
        Run(Loop.With(parallelOptions, false), Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T>(Partitioner<T> source, Action<T, ParallelLoopState> body) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T>(Partitioner<T> source, ParallelOptions parallelOptions,
        Action<T, ParallelLoopState> body) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T, TLocal>(Partitioner<T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), Partitions.ItemsOf(source), localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T, TLocal>(Partitioner<T> source, ParallelOptions parallelOptions, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), Partitions.ItemsOf(source), localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T>(OrderablePartitioner<T> source, Action<T, ParallelLoopState, long> body) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T>(OrderablePartitioner<T> source, ParallelOptions parallelOptions,
        Action<T, ParallelLoopState, long> body) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), Partitions.ItemsOf(source), body);

    public static ParallelLoopResult ForEach<T, TLocal>(OrderablePartitioner<T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), Partitions.ItemsOf(source), localInit, body, localFinally);

    public static ParallelLoopResult ForEach<T, TLocal>(OrderablePartitioner<T> source, ParallelOptions parallelOptions,
        Func<TLocal> localInit, Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), Partitions.ItemsOf(source), localInit, body, localFinally);

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult Run<T>(in Loop loop, IEnumerable<T> source, Action<T> body)
    {
        if (body is null) throw new ArgumentNullException(nameof(body));
        return RunItems<T, NoLocal>(loop, source, null, (item, _, _, none) => { body(item); return none; }, null);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult Run<T>(in Loop loop, IEnumerable<T> source, Action<T, ParallelLoopState> body)
    {
        if (body is null) throw new ArgumentNullException(nameof(body));
        return RunItems<T, NoLocal>(loop, source, null, (item, state, _, none) => { body(item, state); return none; }, null);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult Run<T>(in Loop loop, IEnumerable<T> source, Action<T, ParallelLoopState, long> body)
    {
        if (body is null) throw new ArgumentNullException(nameof(body));
        return RunItems<T, NoLocal>(loop, source, null, (item, state, index, none) => { body(item, state, index); return none; }, null);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult Run<T, TLocal>(in Loop loop, IEnumerable<T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally)
    {
        if (body is null) throw new ArgumentNullException(nameof(body));
        return Run(loop, source, localInit, (T item, ParallelLoopState state, long _, TLocal local) => body(item, state, local), localFinally);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult Run<T, TLocal>(in Loop loop, IEnumerable<T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally)
    {
        if (body is null) throw new ArgumentNullException(nameof(body));
        if (localInit is null) throw new ArgumentNullException(nameof(localInit));
        if (localFinally is null) throw new ArgumentNullException(nameof(localFinally));
        return RunItems(loop, source, localInit, body, localFinally);
    }

    /// <summary>A source with no indexer is read by this thread in batches, so that one with no end can still be stopped.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult RunItems<T, TLocal>(in Loop loop, IEnumerable<T> source, Func<TLocal>? init,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal>? finish)
    {
        if (source is null) throw new ArgumentNullException(nameof(source));
        loop.ThrowIfCancelled();
        bool isIndexed = Items<T>.IsIndexed(source), hasMore;
        using IEnumerator<T>? rest = isIndexed ? null : source.GetEnumerator();
        long first = 0;
        do
        {
            int room = (int)Math.Clamp(3 * first, FirstBatch, LargestBatch);
            Items<T> items = isIndexed ? Items<T>.Of(source) : Items<T>.Read(rest!, room);
            loop.Run(0, items.Count, new Work<int, TLocal>(init, ByPosition(items, first, body), finish, first));
            hasMore = !isIndexed && items.Count == room;
            first += room;
        } while (hasMore && !loop.HasEnded);
        return loop.Result;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static Func<int, ParallelLoopState, TLocal, TLocal> ByPosition<T, TLocal>(Items<T> items, long first,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body)
    {
        (bool isArray, T[]? array, IList<T>? list) = (items.IsArray, items.Array, items.List);
        return (i, state, local) => body(isArray ? array![i] : list![i], state, first + i, local);
    }
}
