using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Shares a pass over much memory with the thread pool. Unlike <c>Parallel.For</c>, it never waits for a helper to
/// start: the pool's threads may all be waiting for this very call.
/// </summary>
internal static unsafe class Crew
{
    // Waking a thread takes about as long as moving this much.
    const long BytesPerThread = 1 << 20;
    const int MaxThreads = 16, PieceBytes = 256 << 10;

    /// <summary>Whether there are enough cores to make up for an extra pass.</summary>
    public static bool IsLarge => Environment.ProcessorCount > 4;

    /// <summary>
    /// Runs <paramref name="work"/> for each index below the count. In all it touches about
    /// <paramref name="bytes"/> of memory. This thread first does what it has to do <paramref name="meanwhile"/>.
    /// </summary>
    public static void Run<T>(int count, long bytes, T state, Action<T, int> work, Action? meanwhile = null)
    {
        int threads = (int)Math.Min(bytes / BytesPerThread, count);
        threads = Math.Min(threads, Math.Min(Environment.ProcessorCount, MaxThreads));
        // What goes on meanwhile has threads too.
        if (meanwhile != null) threads = Math.Min(threads, Environment.ProcessorCount / 2);
        if (threads > 1) new Job<T>(count, Math.Max(1, count / (16 * threads)), state, work).Run(threads, meanwhile);
        else
        {
            meanwhile?.Invoke();
            for (int i = 0; i < count; i++) work(state, i);
        }
    }

    public static void Copy(byte* to, byte* from, long bytes)
    {
        if (bytes < 2 * BytesPerThread) NativeMemory.Copy(from, to, (nuint)bytes);
        else Run(PiecesIn(bytes), bytes, new Pair(to, from, bytes),
            static (pair, i) => pair.Second(i).CopyTo(pair.First(i)));
    }

    public static bool AreEqual(byte* first, byte* second, long bytes)
    {
        bool differ = false;
        var shared = (Pair: new Pair(first, second, bytes), Differ: (IntPtr)(&differ));
        Run(PiecesIn(bytes), bytes, shared, static (state, i) =>
        {
            if (!*(bool*)state.Differ && !state.Pair.First(i).SequenceEqual(state.Pair.Second(i)))
                *(bool*)state.Differ = true;
        });
        return !differ;
    }

    static int PiecesIn(long bytes) => (int)((bytes + PieceBytes - 1) / PieceBytes);

    readonly struct Pair(byte* first, byte* second, long bytes)
    {
        public Span<byte> First(long piece) => Piece(first, piece * PieceBytes);

        public Span<byte> Second(long piece) => Piece(second, piece * PieceBytes);

        Span<byte> Piece(byte* start, long offset) => new(start + offset, (int)Math.Min(PieceBytes, bytes - offset));
    }

    sealed class Job<T>(int count, int step, T state, Action<T, int> work) : IThreadPoolWorkItem
    {
        T state = state;
        Action<T, int> work = work;
        int claimed, finished;
        ExceptionDispatchInfo? failure;

        public void Run(int threads, Action? meanwhile)
        {
            for (int i = 1; i < threads; i++) ThreadPool.UnsafeQueueUserWorkItem(this, preferLocal: false);
            try
            {
                meanwhile?.Invoke();
            }
            finally
            {
                Finish();
            }
        }

        void Finish()
        {
            Execute();
            // What is left is short. A real wait could be interrupted, and leave the helpers on memory that is freed.
            while (Volatile.Read(ref finished) < count)
                if (!Thread.Yield()) Thread.SpinWait(20);
            // A helper that is still queued must not keep the data alive.
            (state, work) = (default!, null!);
            failure?.Throw();
        }

        public void Execute()
        {
            for (int first; (first = Interlocked.Add(ref claimed, step) - step) < count;)
            {
                int end = Math.Min(first + step, count);
                try
                {
                    for (int i = first; i < end; i++) work(state, i);
                }
                catch (Exception error)
                {
                    failure = ExceptionDispatchInfo.Capture(error);
                }
                Interlocked.Add(ref finished, end - first);
            }
        }
    }
}
