using System.Diagnostics;
using System.Runtime.ExceptionServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Runs a method once for each thread of a grid. There is a <i>worker</i> for each core, which takes one block at a time and
/// runs its threads in a plain loop. A thread that has to wait keeps its system thread, since .NET has no fibers, and the
/// worker goes on on another.
/// </summary>
internal sealed class GpuGrid(string name, dim3 blocks, dim3 threads, Action body)
{
    /// <summary>At a grid barrier each takes a system thread, and Linux allows a process about twice as many.</summary>
    const int MostThreadsAtBarrier = 16384;

    sealed class AbandonedException() : Exception("Another thread has made this launch fail.");

    public readonly dim3 Blocks = blocks, Threads = threads;
    public readonly int ThreadsPerBlock = (int)Geometry.Volume(threads);
    public readonly long BlockCount = Geometry.Volume(blocks);

    readonly object gate = new();
    readonly ExecutionContext? context = ExecutionContext.Capture();
    readonly Queue<GpuBlock> atBarrier = new(), pastBarrier = new();
    long nextBlock, failedBlock;
    int workers = 1;
    volatile Exception? failure;

    /// <summary>One under a debugger, so that a step is not interrupted by another thread's breakpoint.</summary>
    public static int MostWorkers => Debugger.IsAttached ? 1 : Environment.ProcessorCount;

    public bool HasFailed => failure != null;

    public long ThreadCount => BlockCount * ThreadsPerBlock;

    public static CudaException Refusal(string name, dim3 blocks, dim3 threads, cudaError_t error, string reason) =>
        new(error, $"Could not run {name} (grid {blocks}, block {threads}): {reason}.");

    public void Run()
    {
        lock (gate) AddWorkers(BlockCount);
        Work(null);
        lock (gate)
            while (workers > 0) Monitor.Wait(gate);
        if (failure != null) ExceptionDispatchInfo.Throw(failure);
    }

    /// <summary>Lets other threads run until the block wakes this one.</summary>
    public void Suspend(GpuThread self)
    {
        self.Block.NoteWait(self);
        GpuBlock? block = self.Block;
        GpuThread? sleeper;
        while (TryFindWork(ref block, out sleeper) && sleeper == null && !TryWorkElsewhere(block))
        {
            block!.IsAbandoned = true;
            Refuse(cudaError_t.cudaErrorLaunchOutOfResources, "the system has no thread left for it: use fewer or smaller blocks");
        }
        if (sleeper != self)
        {
            sleeper?.Wakeup.Set();
            self.Wakeup.Wait();
        }
        if (self.Block.IsAbandoned) throw new AbandonedException();
    }

    public void Refuse(cudaError_t error, string reason) => Fail(Refusal(name, Blocks, Threads, error, reason), long.MaxValue);

    // Blocks start in order, so the lowest one's exception is the same on every run.
    void Fail(Exception error, long block)
    {
        lock (gate)
            if (failure == null || block < failedBlock) (failure, failedBlock) = (error, block);
    }

    void Work(GpuBlock? block)
    {
        GpuThread self = GpuThread.Current = new();
        GpuThread? sleeper;
        while (TryFindWork(ref block, out sleeper) && sleeper == null)
        {
            block!.Start(self);
            try
            {
                body();
            }
            catch (Exception error)
            {
                if (!block.IsAbandoned && (!HasFailed || block.Number < failedBlock))
                    Fail(ManagedFault.Locate(error, block.Index, self.Index), block.Number);
            }
        }
        GpuThread.Current = null;
        sleeper?.Wakeup.Set();
    }

    bool TryWorkElsewhere(GpuBlock? block)
    {
        try
        {
            Carrier.Run(context == null ? () => Work(block) : () => ExecutionContext.Run(context, _ => Work(block), null));
            return true;
        }
        catch (OutOfMemoryException)
        {
            return false;
        }
    }

    void AddWorkers(long blocksToRun)
    {
        while (workers < Math.Min(blocksToRun, MostWorkers) && TryWorkElsewhere(null)) workers++;
    }

    /// <summary>Moves on to a block that has a thread to run. False if the worker has retired.</summary>
    bool TryFindWork(ref GpuBlock? block, out GpuThread? sleeper)
    {
        sleeper = null;
        while (block == null || !block.TryAdvance(out sleeper))
            if ((block = Exchange(block)) == null) return false;
        return true;
    }

    GpuBlock? Exchange(GpuBlock? stopped)
    {
        lock (gate)
        {
            if (stopped is { HasWaitingThreads: true }) HoldAtBarrier(stopped);
            if (nextBlock < BlockCount && !HasFailed) return new GpuBlock(this, nextBlock++);
            // With no other worker left, every block has ended or is at the barrier.
            if (pastBarrier.Count == 0 && workers == 1) OpenBarrier();
            if (pastBarrier.TryDequeue(out GpuBlock? next)) return next;
            if (--workers == 0) Monitor.Pulse(gate);
            return null;
        }
    }

    void HoldAtBarrier(GpuBlock block)
    {
        atBarrier.Enqueue(block);
        if (ThreadCount > MostThreadsAtBarrier)
            Refuse(
                cudaError_t.cudaErrorCooperativeLaunchTooLarge,
                $"a kernel that synchronizes the grid can have {MostThreadsAtBarrier / ThreadsPerBlock} blocks of this size when it" +
                " runs as .NET code: use fewer");
    }

    void OpenBarrier()
    {
        while (atBarrier.TryDequeue(out GpuBlock? block))
        {
            block.IsAbandoned = HasFailed;
            block.WakeAll();
            pastBarrier.Enqueue(block);
        }
        AddWorkers(pastBarrier.Count);
    }
}
