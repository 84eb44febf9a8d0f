using System.Diagnostics;
using System.Runtime.InteropServices;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The stream of an asynchronous call, and the tasks by which the call waits for it.</summary>
internal sealed unsafe class AsyncLane
{
    /// <summary>A plan that went further ahead could not be cancelled, and would block once the driver's queue was full.</summary>
    const int MostBatchesAhead = 2;
    const int FirstBatch = 8, LargestBatch = 256;
    /// <summary>The time for a batch: far more than a task takes to resume, and short enough to wait out when cancelled.</summary>
    static readonly TimeSpan Shortest = TimeSpan.FromMilliseconds(4), Longest = TimeSpan.FromMilliseconds(20);

    // A callback holds up the work that follows it, so callbacks have a stream to themselves.
    readonly IntPtr own, callbacks, signal;
    readonly Queue<Task> ahead = new();
    IntPtr stream;
    long lastBatch;

    public AsyncLane()
    {
        cuStreamCreate(out own, cuda.cudaStreamNonBlocking).Check("create a stream");
        cuStreamCreate(out callbacks, cuda.cudaStreamNonBlocking).Check("create a stream");
        cuEventCreate(out signal, cudaEventFlags.cudaEventDisableTiming).Check("create an event");
    }

    public CancellationToken Token { get; private set; }

    /// <summary>The most launches that a plan should queue at once.</summary>
    public int BatchLimit { get; private set; }

    /// <summary>Gives the stream for a call: the user's, or else one that other calls do not wait behind.</summary>
    public IntPtr Start(IntPtr users, CancellationToken token)
    {
        (stream, Token, lastBatch) = (users == 0 ? own : users, token, Stopwatch.GetTimestamp());
        BatchLimit = token.CanBeCanceled ? FirstBatch : LargestBatch;
        ahead.Clear();
        if (users == 0) Order(earlier: 0, later: own).Check("wait for the default stream");
        return stream;
    }

    /// <summary>Ends when the work that is now on the stream has, with its error if it failed.</summary>
    public Task<cudaError_t> WhenDone()
    {
        var done = new TaskCompletionSource<cudaError_t>(TaskCreationOptions.RunContinuationsAsynchronously);
        var handle = GCHandle.Alloc(done);
        cudaError_t error = Order(stream, callbacks);
        // Unlike cuLaunchHostFunc's, this callback also comes after a kernel has failed.
        if (error == 0) error = cuStreamAddCallback(callbacks, &Complete, GCHandle.ToIntPtr(handle), 0);
        if (error == 0) return done.Task;
        handle.Free();
        return Task.FromResult(cuStreamSynchronize(stream));
    }

    /// <summary>Gives null if a plan may queue one more batch, and otherwise what it must first wait for.</summary>
    /// <param name="isIdle">Whether all the earlier ones are known to have ended.</param>
    public Task? AdmitBatch(bool isIdle)
    {
        bool isFull = ahead.Count == MostBatchesAhead;
        if (isIdle) ahead.Clear();
        else if (isFull && !ahead.Peek().IsCompleted) return ahead.Peek();
        else
        {
            if (isFull) ahead.Dequeue();
            ahead.Enqueue(WhenDone());
        }
        // Until then, the batches do not come at the GPU's pace.
        if ((isIdle || isFull) && Token.CanBeCanceled) FitBatches(Stopwatch.GetElapsedTime(lastBatch));
        lastBatch = Stopwatch.GetTimestamp();
        return null;
    }

    void FitBatches(TimeSpan last) =>
        BatchLimit = Math.Clamp(last < Shortest ? BatchLimit * 4 : last > Longest ? BatchLimit / 2 : BatchLimit, 2, LargestBatch);

    cudaError_t Order(IntPtr earlier, IntPtr later) =>
        cuEventRecord(signal, earlier) is not 0 and var error ? error : cuStreamWaitEvent(later, signal, 0);

    [UnmanagedCallersOnly]
    static void Complete(IntPtr stream, cudaError_t status, IntPtr state)
    {
        var handle = GCHandle.FromIntPtr(state);
        var done = (TaskCompletionSource<cudaError_t>)handle.Target!;
        handle.Free();
        done.SetResult(status);
    }
}
