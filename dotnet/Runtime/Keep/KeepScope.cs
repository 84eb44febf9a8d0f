using System.Runtime.ExceptionServices;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>The arrays that one <see cref="HybRunner.Keep"/> holds on the GPU.</summary>
public sealed class KeepScope : IDisposable
{
    KeptBlock[]? blocks;

    internal KeepScope(object?[] roots, bool isWatched)
    {
        List<ReachedArray> arrays = ReachedArray.From(roots);
        // A call that has sent one of them as an ordinary array has to end first.
        using Turn turn = Turn.Rent();
        foreach (ReachedArray reached in arrays)
            turn.Wanted.Add(reached.Array, reached.Bytes, Parts.Whole(writes: true));
        turn.Start();
        blocks = KeptArray.Hold(arrays, isWatched);
    }

    /// <summary>
    /// Waits for the kernels and copies their results back. The host can then read and write each array, until the next
    /// call that uses it, which uploads it again.
    /// </summary>
    /// <exception cref="InvalidOperationException">The host wrote to an array while kernels used it.</exception>
    public void CopyBack()
    {
        KeptBlock[]? held = blocks;
        ObjectDisposedException.ThrowIf(held == null, this);
        CopyBack(held, releases: false);
    }

    /// <summary>
    /// As <see cref="CopyBack()"/>, for the kept arrays that <paramref name="roots"/> reach. The others stay.
    /// </summary>
    public void CopyBack(params object?[] roots)
    {
        ArgumentNullException.ThrowIfNull(roots);
        ObjectDisposedException.ThrowIf(blocks == null, this);
        var wanted = ReachedArray.From(roots).Select(reached => KeptArray.Of(reached.Array)?.Block).OfType<KeptBlock>();
        CopyBack([.. wanted.Distinct()], releases: false);
    }

    /// <summary>Copies the results back, and frees the device memory unless another scope holds it too.</summary>
    /// <inheritdoc cref="CopyBack()" path="/exception"/>
    public void Dispose()
    {
        if (Interlocked.Exchange(ref blocks, null) is { } held) CopyBack(held, releases: true);
    }

    // Neither a queued kernel's fault nor a write to one array stops the others from coming back.
    static void CopyBack(KeptBlock[] blocks, bool releases)
    {
        using Turn turn = Turn.Rent();
        foreach (KeptBlock block in blocks) turn.Wanted.Add(block, writes: true);
        turn.Start();
        ExceptionDispatchInfo? failure = null;
        void CopyOne(KeptBlock block, bool wasWritten)
        {
            try
            {
                block.CopyBack(wasWritten);
            }
            catch (Exception error)
            {
                failure ??= ExceptionDispatchInfo.Capture(error);
            }
        }

        // Each block is checked while the one before it is downloaded.
        Action? download = null;
        foreach (KeptBlock block in blocks)
        {
            bool wasWritten = block.WasWritten(meanwhile: download);
            download = () => CopyOne(block, wasWritten);
        }
        download?.Invoke();
        if (releases) KeptArray.Release(blocks);
        failure?.Throw();
    }
}
