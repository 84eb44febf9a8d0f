using System.Runtime.CompilerServices;
using Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary><c>Parallel.ForEach</c>, as a loop over the positions of the items.</summary>
[SubstituteFor("System.Threading.Tasks.Parallel")]
internal static class ParallelForEach
{
    const int FirstBatch = 1 << 8, LargestBatch = 1 << 20;

    public static ParallelLoopResult ForEach<S, T>(Items<S, T> source, Action<T> body)
        where S : struct, ISequence<S, T> =>
        Run(new Loop(false), source, body);

    public static ParallelLoopResult ForEach<S, T>(Items<S, T> source, ParallelOptions parallelOptions, Action<T> body)
        where S : struct, ISequence<S, T> =>
        Run(Loop.With(parallelOptions, false), source, body);

    public static ParallelLoopResult ForEach<S, T>(Items<S, T> source, Action<T, ParallelLoopState> body)
        where S : struct, ISequence<S, T> =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), source, body);

    public static ParallelLoopResult ForEach<S, T>(Items<S, T> source, ParallelOptions parallelOptions,
        Action<T, ParallelLoopState> body)
        where S : struct, ISequence<S, T> =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), source, body);

    public static ParallelLoopResult ForEach<S, T, TLocal>(Items<S, T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) where S : struct, ISequence<S, T> =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), source, localInit, body, localFinally);

    public static ParallelLoopResult ForEach<S, T, TLocal>(Items<S, T> source, ParallelOptions parallelOptions, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) where S : struct, ISequence<S, T> =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), source, localInit, body, localFinally);

    public static ParallelLoopResult ForEach<S, T>(Items<S, T> source, Action<T, ParallelLoopState, long> body)
        where S : struct, ISequence<S, T> =>
        Run(new Loop(LoopIntrinsics.UsesLoopState(body)), source, body);

    public static ParallelLoopResult ForEach<S, T>(Items<S, T> source, ParallelOptions parallelOptions,
        Action<T, ParallelLoopState, long> body)
        where S : struct, ISequence<S, T> =>
        Run(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), source, body);

    public static ParallelLoopResult ForEach<S, T, TLocal>(Items<S, T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally) where S : struct, ISequence<S, T> =>
        RunItems(new Loop(LoopIntrinsics.UsesLoopState(body)), source, true, localInit, body, localFinally);

    public static ParallelLoopResult ForEach<S, T, TLocal>(Items<S, T> source, ParallelOptions parallelOptions, Func<TLocal> localInit,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal> localFinally) where S : struct, ISequence<S, T> =>
        RunItems(Loop.With(parallelOptions, LoopIntrinsics.UsesLoopState(body)), source, true, localInit, body, localFinally);

    static ParallelLoopResult Run<S, T>(in Loop loop, Items<S, T> source, Action<T> body) where S : struct, ISequence<S, T> =>
        RunItems<S, T, NoLocal>(loop, source, false, null, (item, _, _, none) => { body(item); return none; }, null);

    static ParallelLoopResult Run<S, T>(in Loop loop, Items<S, T> source, Action<T, ParallelLoopState> body)
        where S : struct, ISequence<S, T> =>
        RunItems<S, T, NoLocal>(loop, source, false, null, (item, state, _, none) => { body(item, state); return none; }, null);

    static ParallelLoopResult Run<S, T>(in Loop loop, Items<S, T> source, Action<T, ParallelLoopState, long> body)
        where S : struct, ISequence<S, T> =>
        RunItems<S, T, NoLocal>(loop, source, true, null, (item, state, index, none) => { body(item, state, index); return none; }, null);

    static ParallelLoopResult Run<S, T, TLocal>(in Loop loop, Items<S, T> source, Func<TLocal> localInit,
        Func<T, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> localFinally) where S : struct, ISequence<S, T> =>
        RunItems(loop, source, false, localInit, (item, state, _, local) => body(item, state, local), localFinally);

    static ParallelLoopResult RunItems<S, T, TLocal>(in Loop loop, Items<S, T> source, bool usesIndex, Func<TLocal>? init,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal>? finish) where S : struct, ISequence<S, T>
    {
        loop.ThrowIfCancelled();
        // .NET runs the lambdas of a chain one at a time and in order, and numbers only the items that pass its filters.
        bool hasPositions = S.IsDense || S.IsIndexed && !usesIndex && !loop.UsesState;
        if (hasPositions && ((S.Traits & Traits.List) != 0 || Purity.EffectsOf(source.Sequence) != Effects.Any))
        {
            using var cursor = source.InBulk();
            RunPositions(loop, cursor.Sequence, 0, init, body, finish);
        }
        else RunBatches(loop, source, init, body, finish);
        return loop.Result;
    }

    /// <summary>This thread reads the source a part at a time, so that one with no end can still be stopped.</summary>
    static void RunBatches<S, T, TLocal>(in Loop loop, Items<S, T> source, Func<TLocal>? init,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal>? finish) where S : struct, ISequence<S, T>
    {
        S sequence = source.Sequence;
        IList<T>? list = typeof(S) == typeof(Unknown<T>) ? Unsafe.As<S, Unknown<T>>(ref sequence).Source as IList<T> : null;
        var rest = list is null ? source.GetEnumerator() : default;
        try
        {
            bool hasMore;
            long first = 0;
            do
            {
                int room = (int)Math.Clamp(3 * first, FirstBatch, LargestBatch);
                var batch = list is null ? Read(ref rest, room) : Batch<T>.Of(list);
                RunPositions(loop, batch, first, init, body, finish);
                hasMore = list is null && batch.Length == room;
                first += room;
            } while (hasMore && !loop.HasEnded);
        }
        finally
        {
            if (list is null) rest.Dispose();
        }
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static Batch<T> Read<S, T>(ref Cursor<S, T> rest, int room) where S : struct, ISequence<S, T>
    {
        if (!LoopIntrinsics.IsUnderHandler) return Batch<T>.Read(ref rest, room);
        try { return Batch<T>.Read(ref rest, room); }
        catch (Exception error) { throw Failures.Of([error]); }
    }

    static void RunPositions<S, T, TLocal>(in Loop loop, S items, long first, Func<TLocal>? init,
        Func<T, ParallelLoopState, long, TLocal, TLocal> body, Action<TLocal>? finish) where S : struct, ISequence<S, T>
    {
        int count = Copy(items).Length;
        loop.Run(0, count, new Work<int, TLocal>(init, (i, state, local) =>
            Copy(items).TryGet(i, out T item) ? body(item, state, first + i, local) : local, finish, first));
    }

    /// <summary>A captured variable whose address is taken would have to be shared by the threads.</summary>
    static S Copy<S>(S value) => value;
}
