using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Ends batches where the next is likely to be the same again, and puts them on the stream.</summary>
internal sealed unsafe class Submitter(GraphCache graphs)
{
    /// <summary>Enough launches that the gap between two graphs does not show.</summary>
    const int Usual = 64;
    const int MostTimedSingly = 8;

    public readonly Batch Batch = new();

    Gpu gpu = null!;
    IntPtr stream;
    AsyncLane? lane;

    public bool IsCaptured { get; private set; }

    public bool HasSubmitted { get; private set; }

    public void Start(Gpu gpu, IntPtr stream, bool isCaptured, AsyncLane? lane)
    {
        (this.gpu, this.stream, this.lane, IsCaptured, HasSubmitted) = (gpu, stream, lane, isCaptured, false);
        Batch.Clear();
    }

    /// <summary>
    /// Whether the batch should end before a launch: best if that repeats its first, or else has the same kernel. One
    /// that holds guesses is better ended at a decision.
    /// </summary>
    [MethodImpl(Call.Hot)]
    public bool IsFull(KernelCopy copy, ReadOnlySpan<byte> record, bool hasGuesses)
    {
        // Where a watchdog may time a whole submission, large kernels go in small ones.
        long size = gpu.Limits.HasWatchdog ? Batch.Weight : Batch.Count;
        if (size >= 4 * Usual || Batch.Count >= lane?.BatchLimit) return true;
        if (size < Usual || hasGuesses || copy != Batch.CopyAt(0) && Batch.CopyAt(0) != null) return false;
        return record.SequenceEqual(Batch.RecordAt(0)) || size >= 2 * Usual && Batch.Count % 2 == 0;
    }

    [MethodImpl(Call.Hot)]
    public cudaError_t Submit()
    {
        if (Batch.Count == 0) return 0;
        cudaError_t error = CallProfile.Current == null ? Queue() : QueueTimed();
        // Windows gathers launches into submissions of its own, which a query ends.
        if (gpu.Limits.HasWatchdog && !IsCaptured)
            using (Driver.IgnoreCaptures()) Driver.cuStreamQuery(stream);
        Batch.Clear();
        HasSubmitted = true;
        return error;
    }

    [MethodImpl(Call.Inline)]
    cudaError_t Queue()
    {
        cudaError_t error = 0;
        if (IsCaptured || !graphs.TryQueue(Batch, gpu, stream, out error))
            for (int i = 0; i < Batch.Count && error == 0; i++) error = Batch.Queue(i, stream);
        return error;
    }

    // A few launches are timed singly, so that a slow one on few threads shows. That would slow a long batch down.
    cudaError_t QueueTimed()
    {
        if (Batch.Count > MostTimedSingly)
            using (Timing.OfKernels(stream, Enumerable.Range(0, Batch.Count).Max(Batch.ThreadsAt))) return Queue();
        cudaError_t error = 0;
        for (int i = 0; i < Batch.Count && error == 0; i++)
            using (Timing.OfKernels(stream, Batch.ThreadsAt(i))) error = Batch.Queue(i, stream);
        return error;
    }
}
