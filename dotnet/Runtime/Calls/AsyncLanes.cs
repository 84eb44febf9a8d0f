using System.Collections.Concurrent;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Lets a few asynchronous calls run on a GPU, or on the CPU, at once. That is enough to overlap copies with kernels, and
/// without a limit a thousand tasks would each take device memory.
/// </summary>
internal sealed class AsyncLanes
{
    const int Count = 4;

    static readonly AsyncLanes OfCpu = new();
    static readonly ConditionalWeakTable<Gpu, AsyncLanes> OfGpus = [];

    readonly SemaphoreSlim free = new(Count);
    // The one that was used last has the graphs, which belong to a stream.
    readonly ConcurrentStack<AsyncLane> idle = [];

    public static AsyncLanes Of(Gpu? gpu) => gpu == null ? OfCpu : OfGpus.GetValue(gpu, static _ => new());

    public Task Enter(CancellationToken token) => free.WaitAsync(token);

    /// <summary>For a call that has entered, with the GPU's context current.</summary>
    public AsyncLane Take() => idle.TryPop(out AsyncLane? lane) ? lane : new AsyncLane();

    public void Leave(AsyncLane? lane)
    {
        if (lane != null) idle.Push(lane);
        free.Release();
    }
}
