using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>What the iterations of a loop tell each other through their <see cref="ParallelLoopState"/>.</summary>
internal sealed class LoopSignals(CancellationToken token)
{
    const long Stopped = 1, Broken = 2;

    long flags;
    long lastNeeded = long.MaxValue;

    public bool IsStopped => (LoopIntrinsics.Peek(ref flags) & Stopped) != 0;

    public bool HasEnded => LoopIntrinsics.Peek(ref flags) != 0;

    public bool IsCancelled => token.IsCancellationRequested;

    public long? LowestBreak => LoopIntrinsics.Peek(ref flags) == Broken ? LoopIntrinsics.Peek(ref lastNeeded) : null;

    public bool CanSkip(long index) => index > LoopIntrinsics.Peek(ref lastNeeded);

    public void Stop()
    {
        if ((Interlocked.Or(ref flags, Stopped) & Broken) != 0)
            throw new InvalidOperationException("Stop was called after Break was called.");
        LoopIntrinsics.Lower(ref lastNeeded, long.MinValue);
    }

    public void Break(long index)
    {
        // The index goes first, so that whoever sees the flag finds one.
        LoopIntrinsics.Lower(ref lastNeeded, index);
        Interlocked.MemoryBarrier();
        if ((Interlocked.Or(ref flags, Broken) & Stopped) != 0)
            throw new InvalidOperationException("Break was called after Stop was called.");
    }
}

/// <summary>What a <see cref="ParallelLoopState"/> really is in a kernel. Each iteration has its own.</summary>
[SubstituteFor("System.Threading.Tasks.ParallelLoopState")]
internal sealed class LoopState(LoopSignals signals, long index)
{
    readonly LoopSignals signals = signals;
    readonly long index = index;

    /// <summary>Null for a body that ignores its state, whose loop has no signals.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static ParallelLoopState For(LoopSignals? signals, bool usesState, long index) =>
        usesState ? Unsafe.As<ParallelLoopState>(new LoopState(signals!, index)) : null!;

    public static void Stop(ParallelLoopState state) => Own(state).signals.Stop();

    public static void Break(ParallelLoopState state) => Own(state).signals.Break(Own(state).index);

    public static bool get_IsStopped(ParallelLoopState state) => Own(state).signals.IsStopped;

    public static bool get_IsExceptional(ParallelLoopState state) => false;

    public static long? get_LowestBreakIteration(ParallelLoopState state) => Own(state).signals.LowestBreak;

    public static bool get_ShouldExitCurrentIteration(ParallelLoopState state)
    {
        LoopSignals signals = Own(state).signals;
        return signals.CanSkip(Own(state).index) || signals.IsStopped || signals.IsCancelled;
    }

    static LoopState Own(ParallelLoopState state) => Unsafe.As<LoopState>(state);
}
