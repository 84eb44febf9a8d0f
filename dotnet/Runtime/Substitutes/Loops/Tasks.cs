using System.Numerics;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>
/// The ways to divide a range, which is not empty, into tasks. .NET leaves that open. Each task makes a thread-local value,
/// takes it through its iterations in rising order, and hands it to the finaliser.
/// </summary>
internal static class Tasks
{
    const int OnCpu = 256, OnGpu = 1 << 15;
    /// <summary>Where one thread takes long to finish a task.</summary>
    const int OnGpuIfHeavy = 1 << 11;
    /// <summary>For the arrays in all the thread-local values together, as far as the fewest tasks allow.</summary>
    const long MaxLocalBytes = 1 << 28;
    const int Fewest = 16;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static ulong Count<TIndex>(TIndex from, TIndex to) where TIndex : IBinaryInteger<TIndex> =>
        (ulong)(long.CreateTruncating(to) - long.CreateTruncating(from));

    /// <summary>One task, on this thread.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static void RunInOrder<TIndex, TLocal>(TIndex from, TIndex to, in Work<TIndex, TLocal> work, bool usesState, LoopSignals? signals)
        where TIndex : IBinaryInteger<TIndex>
    {
        bool hasLocal = typeof(TLocal) != typeof(NoLocal);
        TLocal local = hasLocal ? work.Init!() : default!;
        try
        {
            for (TIndex i = from; i < to; i++)
            {
                local = work.Body(i, LoopState.For(signals, usesState, work.FirstIndex + long.CreateTruncating(i)), local);
                if (usesState && signals!.HasEnded) break;
            }
        }
        finally
        {
            if (hasLocal) work.Finally!(local);
        }
    }

    /// <summary>A task for each iteration, where there is no thread-local value.</summary>
    public static void RunEachAlone<TIndex, TLocal>(TIndex from, TIndex to, Func<TIndex, ParallelLoopState, TLocal, TLocal> body,
        long firstIndex, bool usesState, LoopSignals? signals) where TIndex : IBinaryInteger<TIndex> =>
        LoopIntrinsics.For(from, to, i =>
        {
            long index = firstIndex + long.CreateTruncating(i);
            if (!usesState || !signals!.CanSkip(index)) body(i, LoopState.For(signals, usesState, index), default!);
        });

    /// <summary>One task, whose iterations the compiler spreads over all threads as a reduction.</summary>
    public static void RunAsOne<TIndex, TLocal>(TIndex from, TIndex to, Func<TLocal> init,
        Func<TIndex, ParallelLoopState, TLocal, TLocal> body, Action<TLocal> finish)
    {
        TLocal local = Failures.Init(init);
        try { LoopIntrinsics.ForOneTask(from, to, i => local = body(i, null!, local)); }
        finally { Failures.Finish(finish, local); }
    }

    /// <summary>
    /// A thread for each task. This thread then runs the finalisers, in order, so that they need no lock and give the same
    /// result on every run.
    /// </summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static void RunSeveral<TIndex, TLocal>(TIndex from, TIndex to, int limit, in Work<TIndex, TLocal> work, bool usesState,
        LoopSignals? signals) where TIndex : IBinaryInteger<TIndex>
    {
        bool finishes = typeof(TLocal) != typeof(NoLocal) && LoopIntrinsics.HasEffects(work.Finally);
        int tasks = !LoopIntrinsics.IsForGpu ? OnCpu : finishes && LoopIntrinsics.IsHeavy(work.Finally) ? OnGpuIfHeavy : OnGpu;
        tasks = (int)Math.Min((ulong)Math.Min(tasks, limit), Count(from, to));
        if (!finishes)
        {
            Start(from, to, tasks, work.Init, work.Body, work.FirstIndex, usesState, signals, false, false, null);
            return;
        }
        bool isMeasured = RuntimeHelpers.IsReferenceOrContainsReferences<TLocal>();
        TLocal first = isMeasured ? Failures.Init(work.Init!) : default!;
        if (isMeasured) tasks = WithRoomFor(first, tasks);
        var locals = new TLocal[tasks];
        if (isMeasured) locals[0] = first;
        // After an exception, some tasks may never start.
        bool[]? hasLocal = LoopIntrinsics.IsUnderHandler ? new bool[tasks] : null;
        if (hasLocal is not null) hasLocal[0] = isMeasured;
        try { Start(from, to, tasks, work.Init, work.Body, work.FirstIndex, usesState, signals, true, isMeasured, locals, hasLocal); }
        finally
        {
            for (int task = 0; task < locals.Length; task++)
                if (hasLocal is null || hasLocal[task]) Failures.Finish(work.Finally!, locals[task]);
        }
    }

    /// <summary>How many of these tasks can each have a thread-local value like this one.</summary>
    static int WithRoomFor<TLocal>(TLocal local, int tasks) =>
        (int)Math.Min(tasks, Math.Max(MaxLocalBytes / (LoopIntrinsics.BytesOfArrays(local) + 1), Fewest));

    static void Start<TIndex, TLocal>(TIndex from, TIndex to, int tasks, Func<TLocal>? init,
        Func<TIndex, ParallelLoopState, TLocal, TLocal> body, long firstIndex, bool usesState, LoopSignals? signals, bool keepsLocals,
        bool hasFirstLocal, TLocal[]? locals, bool[]? hasLocal = null) where TIndex : IBinaryInteger<TIndex>
    {
        // The first `longer` tasks have one iteration more.
        TIndex shortest = TIndex.CreateTruncating(Count(from, to) / (uint)tasks);
        int longer = (int)(Count(from, to) % (uint)tasks);
        LoopIntrinsics.For(0, tasks, task =>
        {
            TLocal local = typeof(TLocal) == typeof(NoLocal) ? default! : hasFirstLocal && task == 0 ? locals![0] : init!();
            // A GPU's neighbouring threads take neighbouring iterations. So do those of a loop that may end after a few.
            bool takesTurns = LoopIntrinsics.IsForGpu || usesState;
            TIndex number = TIndex.CreateTruncating(task), stride = takesTurns ? TIndex.CreateTruncating(tasks) : TIndex.One;
            TIndex start = from + (takesTurns ? number : number * shortest + TIndex.CreateTruncating(Math.Min(task, longer)));
            TIndex steps = task < longer ? shortest + TIndex.One : shortest;
            try
            {
                for (TIndex step = TIndex.Zero; step != steps; step++)
                {
                    TIndex i = start + step * stride;
                    long index = firstIndex + long.CreateTruncating(i);
                    // A finaliser never gets the value of a task that has done nothing.
                    if (usesState && step != TIndex.Zero && signals!.CanSkip(index)) break;
                    local = body(i, LoopState.For(signals, usesState, index), local);
                }
            }
            finally
            {
                if (keepsLocals) locals![task] = local;
                if (hasLocal is not null) hasLocal[task] = true;
            }
        });
    }
}
