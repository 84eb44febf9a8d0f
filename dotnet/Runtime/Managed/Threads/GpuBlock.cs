using static Hybridizer.Runtime.CUDAImports.CUDAIntrinsics;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Decides which thread of a block runs next. Only one runs at a time, until it ends or waits, so nothing here needs a
/// lock, a run can be repeated, and a block in which no thread can go on is in a deadlock.
/// </summary>
internal sealed class GpuBlock(GpuGrid grid, long number)
{
    public readonly GpuGrid Grid = grid;
    public readonly long Number = number;
    public readonly dim3 Index = new(
        (int)(number % grid.Blocks.x), (int)(number / grid.Blocks.x % grid.Blocks.y), (int)(number / grid.Blocks.x / grid.Blocks.y));
    public Dictionary<(SharedArrays.Request, int Occurrence), Array>? Shared;
    /// <summary>No more of its threads start, and those that wait are unwound.</summary>
    public bool IsAbandoned;

    readonly Queue<GpuThread> woken = new();
    /// <summary>By rank.</summary>
    GpuThread?[] waiting = [];
    int started, waitingCount, waitingInWarps;
    dim3 nextIndex;

    public bool HasWaitingThreads => waitingCount > 0;

    /// <summary>False if all its threads have ended or wait for the grid.</summary>
    /// <param name="sleeper">The thread to wake, or null if a new one is to be started.</param>
    public bool TryAdvance(out GpuThread? sleeper)
    {
        if (woken.Count == 0 && HasWaitingThreads) WakeSome();
        // After a fault, threads still start for the sake of those that wait for them.
        return woken.TryDequeue(out sleeper)
            || started < Grid.ThreadsPerBlock && !IsAbandoned && (HasWaitingThreads || !Grid.HasFailed);
    }

    public void Start(GpuThread thread)
    {
        if (thread.Block != this) thread.Block = this;
        (thread.Rank, thread.Index, thread.IsInLoop) = (started++, nextIndex, false);
        thread.Requests?.Clear();
        if (++nextIndex.x < Grid.Threads.x) return;
        nextIndex.x = 0;
        if (++nextIndex.y == Grid.Threads.y) (nextIndex.y, nextIndex.z) = (0, nextIndex.z + 1);
    }

    public void NoteWait(GpuThread thread)
    {
        if (waiting.Length == 0) waiting = new GpuThread?[Grid.ThreadsPerBlock];
        waiting[thread.Rank] = thread;
        Count(thread, +1);
    }

    public void WakeAll()
    {
        var meeting = new Meeting(Array.ConvertAll(waiting, thread => thread?.Offer), FullMask);
        foreach (GpuThread? thread in waiting)
            if (thread != null) Wake(thread, meeting);
    }

    void Wake(GpuThread thread, Meeting meeting)
    {
        (waiting[thread.Rank], thread.Met) = (null, meeting);
        Count(thread, -1);
        woken.Enqueue(thread);
    }

    void Count(GpuThread thread, int change)
    {
        waitingCount += change;
        if (thread.WaitsFor is Rendezvous.Warp or Rendezvous.ActiveLanes) waitingInWarps += change;
    }

    // A warp goes on as soon as it is whole, so a kernel with no block barrier needs only 32 system threads.
    void WakeSome()
    {
        bool haveAllStarted = started == Grid.ThreadsPerBlock;
        if (!IsAbandoned)
        {
            if (!haveAllStarted && started % warpSize != 0) return;
            for (int first = 0; first < started && waitingInWarps > 0; first += warpSize)
                WakeLanes(waiting.AsSpan(first, Math.Min(warpSize, started - first)).ToArray());
            if (woken.Count > 0 || !haveAllStarted || CountAt(Rendezvous.Grid) == waitingCount) return;
            if (CountAt(Rendezvous.Block) != waitingCount) ReportDeadlock();
        }
        WakeAll();
    }

    /// <summary>
    /// Wakes the lanes whose partners have all come or ended. Failing that, it wakes those that ask for the active lanes
    /// at the earliest place in the code, since the others may wait for them further on.
    /// </summary>
    void WakeLanes(GpuThread?[] lanes)
    {
        uint Where(Func<GpuThread, bool> test)
        {
            uint found = 0;
            for (int lane = 0; lane < lanes.Length; lane++)
                if (lanes[lane] is { } thread && test(thread)) found |= 1u << lane;
            return found;
        }
        void WakeGroup(uint group)
        {
            var meeting = new Meeting(Array.ConvertAll(lanes, thread => thread?.Offer), group);
            for (; group != 0; group &= group - 1) Wake(lanes[uint.TrailingZeroCount(group)]!, meeting);
        }

        var (live, wokenBefore) = (Where(_ => true), woken.Count);
        for (uint left = Where(thread => thread.WaitsFor == Rendezvous.Warp); left != 0;)
        {
            uint wanted = lanes[uint.TrailingZeroCount(left)]!.Mask & live;
            uint group = Where(thread => thread.WaitsFor == Rendezvous.Warp && (thread.Mask & live) == wanted);
            if (group == wanted) WakeGroup(group);
            left &= ~group;
        }
        if (woken.Count > wokenBefore) return;
        object? earliest = lanes.Where(thread => thread?.WaitsFor == Rendezvous.ActiveLanes).Min(thread => thread!.Offer);
        if (earliest != null) WakeGroup(Where(thread => thread.WaitsFor == Rendezvous.ActiveLanes && earliest.Equals(thread.Offer)));
    }

    int CountAt(Rendezvous what) => waiting.Count(thread => thread?.WaitsFor == what);

    void ReportDeadlock()
    {
        IsAbandoned = true;
        Grid.Refuse(
            cudaError_t.cudaErrorInvalidConfiguration,
            $"deadlock in block {Number}: {CountAt(Rendezvous.Block)} threads wait for the block, {CountAt(Rendezvous.Warp)} for" +
            $" lanes of their warp and {CountAt(Rendezvous.Grid)} for the grid. Every thread of a barrier, shuffle or vote must" +
            " reach it or end");
    }
}
