using System.Numerics;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>The thread-local value of a loop that has none.</summary>
internal struct NoLocal;

/// <summary>One call of <c>Parallel.For</c> or <c>ForEach</c>. It chooses how the iterations are divided into tasks.</summary>
internal readonly struct Loop
{
    /// <summary>A loop that can end early runs this many iterations, and then looks whether to go on.</summary>
    const int SliceLength = 1 << 22;
    const int NoLimit = -1;

    readonly CancellationToken token;
    readonly int limit;
    readonly bool usesState;
    readonly LoopSignals? signals;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Loop(bool usesState) : this(default, NoLimit, usesState) { }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    Loop(CancellationToken token, int limit, bool usesState)
    {
        (this.token, this.limit, this.usesState) = (token, limit, usesState);
        signals = usesState ? new LoopSignals(token) : null;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static Loop With(ParallelOptions parallelOptions, bool usesState)
    {
        if (parallelOptions is null) throw new ArgumentNullException(nameof(parallelOptions));
        return new Loop(parallelOptions.CancellationToken, parallelOptions.MaxDegreeOfParallelism, usesState);
    }

    public bool UsesState => usesState;

    public bool HasEnded
    {
        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        get => usesState && signals!.HasEnded;
    }

    public ParallelLoopResult Result
    {
        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        get
        {
            var result = new ResultFields { IsCompleted = !HasEnded, LowestBreakIteration = usesState ? signals!.LowestBreak : null };
            return Unsafe.As<ResultFields, ParallelLoopResult>(ref result);
        }
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void ThrowIfCancelled()
    {
        if (token.CanBeCanceled) token.ThrowIfCancellationRequested();
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void Run<TIndex, TLocal>(TIndex from, TIndex to, in Work<TIndex, TLocal> work) where TIndex : IBinaryInteger<TIndex>
    {
        if (from >= to) return;
        ThrowIfCancelled();
        bool canEndEarly = usesState || token.CanBeCanceled;
        bool hasMore;
        do
        {
            hasMore = canEndEarly && Tasks.Count(from, to) > SliceLength;
            TIndex end = hasMore ? from + TIndex.CreateTruncating(SliceLength) : to;
            if (LoopIntrinsics.IsUnderHandler && token.CanBeCanceled)
                try { RunSlice(from, end, work); }
                catch (AggregateException all)
                {
                    Failures.ThrowIfOnlyCancelled(all, token);
                    throw;
                }
            else RunSlice(from, end, work);
            ThrowIfCancelled();
            from = end;
        } while (hasMore && !HasEnded);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    void RunSlice<TIndex, TLocal>(TIndex from, TIndex to, in Work<TIndex, TLocal> work) where TIndex : IBinaryInteger<TIndex>
    {
        bool hasLocal = typeof(TLocal) != typeof(NoLocal);
        if (limit == 1 || (hasLocal || usesState || limit > 0) && LoopIntrinsics.StaysOnOneThread)
        {
            if (LoopIntrinsics.IsUnderHandler)
                try { Tasks.RunInOrder(from, to, work, usesState, signals); }
                catch (Exception error) { throw Failures.Of([error]); }
            else Tasks.RunInOrder(from, to, work, usesState, signals);
            return;
        }
        // A limit that nothing could observe would only leave the GPU idle. With `&&`, two paths would each ask the next question.
        bool isLimited = limit > 0 & LoopIntrinsics.CanCountThreads;
        if (!isLimited)
        {
            if (!hasLocal)
            {
                Tasks.RunEachAlone(from, to, work.Body, work.FirstIndex, usesState, signals);
                return;
            }
            if (!usesState && LoopIntrinsics.SpreadsOneTask)
            {
                Tasks.RunAsOne(from, to, work.Init!, work.Body, work.Finally!);
                return;
            }
        }
        Tasks.RunSeveral(from, to, isLimited ? limit : int.MaxValue, work, usesState, signals);
    }

    /// <summary>Laid out as a <see cref="ParallelLoopResult"/>, which has no constructor.</summary>
    struct ResultFields
    {
        public bool IsCompleted;
        public long? LowestBreakIteration;
    }
}

/// <summary>The delegates of a loop. <paramref name="FirstIndex"/> is what <c>Break</c> adds to an index.</summary>
internal readonly record struct Work<TIndex, TLocal>(
    Func<TLocal>? Init, Func<TIndex, ParallelLoopState, TLocal, TLocal> Body, Action<TLocal>? Finally, long FirstIndex = 0);
