using System.Numerics;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary><c>Parallel.For</c>. The overloads with only a range and an index are the compiler's own.</summary>
[SubstituteFor("System.Threading.Tasks.Parallel")]
internal static class ParallelFor
{
    public static ParallelLoopResult For(int fromInclusive, int toExclusive, ParallelOptions parallelOptions, Action<int> body) =>
        Run(Loop.With(parallelOptions, false), fromInclusive, toExclusive, body);

    public static ParallelLoopResult For(int fromInclusive, int toExclusive, Action<int, ParallelLoopState> body) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), fromInclusive, toExclusive, body);

    public static ParallelLoopResult For(int fromInclusive, int toExclusive, ParallelOptions parallelOptions,
        Action<int, ParallelLoopState> body) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), fromInclusive, toExclusive, body);

    public static ParallelLoopResult For<TLocal>(int fromInclusive, int toExclusive, Func<TLocal> localInit,
        Func<int, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), fromInclusive, toExclusive, localInit, body, localFinally);

    public static ParallelLoopResult For<TLocal>(int fromInclusive, int toExclusive, ParallelOptions parallelOptions,
        Func<TLocal> localInit, Func<int, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), fromInclusive, toExclusive, localInit, body, localFinally);

    public static ParallelLoopResult For(long fromInclusive, long toExclusive, ParallelOptions parallelOptions, Action<long> body) =>
        Run(Loop.With(parallelOptions, false), fromInclusive, toExclusive, body);

    public static ParallelLoopResult For(long fromInclusive, long toExclusive, Action<long, ParallelLoopState> body) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), fromInclusive, toExclusive, body);

    public static ParallelLoopResult For(long fromInclusive, long toExclusive, ParallelOptions parallelOptions,
        Action<long, ParallelLoopState> body) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), fromInclusive, toExclusive, body);

    public static ParallelLoopResult For<TLocal>(long fromInclusive, long toExclusive, Func<TLocal> localInit,
        Func<long, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), fromInclusive, toExclusive, localInit, body, localFinally);

    public static ParallelLoopResult For<TLocal>(long fromInclusive, long toExclusive, ParallelOptions parallelOptions,
        Func<TLocal> localInit, Func<long, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), fromInclusive, toExclusive, localInit, body, localFinally);

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult Run<TIndex>(in Loop loop, TIndex from, TIndex to, Action<TIndex> body) where TIndex : IBinaryInteger<TIndex>
    {
        if (body is null) throw new ArgumentNullException(nameof(body));
        loop.Run(from, to, new Work<TIndex, NoLocal>(null, (i, _, none) => { body(i); return none; }, null));
        return loop.Result;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult Run<TIndex>(in Loop loop, TIndex from, TIndex to, Action<TIndex, ParallelLoopState> body)
        where TIndex : IBinaryInteger<TIndex>
    {
        if (body is null) throw new ArgumentNullException(nameof(body));
        loop.Run(from, to, new Work<TIndex, NoLocal>(null, (i, state, none) => { body(i, state); return none; }, null));
        return loop.Result;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ParallelLoopResult Run<TIndex, TLocal>(in Loop loop, TIndex from, TIndex to, Func<TLocal> localInit,
        Func<TIndex, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) where TIndex : IBinaryInteger<TIndex>
    {
        if (body is null) throw new ArgumentNullException(nameof(body));
        if (localInit is null) throw new ArgumentNullException(nameof(localInit));
        if (localFinally is null) throw new ArgumentNullException(nameof(localFinally));
        loop.Run(from, to, new Work<TIndex, TLocal>(localInit, body, localFinally));
        return loop.Result;
    }
}
