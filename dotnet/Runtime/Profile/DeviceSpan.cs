using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Work on a stream, between two events. If the driver fails, it has no time: the call reports the failure.
/// </summary>
internal sealed class DeviceSpan
{
    static readonly ConditionalWeakTable<Gpu, ConcurrentBag<IntPtr>> idleEvents = [];

    public readonly bool IsCopy;
    /// <summary>Of its widest launch, or 0 if that is not known.</summary>
    public long Threads { get; init; }

    readonly Gpu gpu;
    readonly IntPtr stream, start, stop;
    readonly bool hasStarted;

    public DeviceSpan(Gpu gpu, IntPtr stream, bool isCopy)
    {
        (this.gpu, this.stream, IsCopy) = (gpu, stream, isCopy);
        (start, stop) = (RentEvent(), RentEvent());
        hasStarted = start != 0 && stop != 0 && cuEventRecord(start, stream) == 0;
    }

    public bool TryEnd() => hasStarted && cuEventRecord(stop, stream) == 0;

    /// <summary>Whether the GPU has got to its end, or never will.</summary>
    public bool HasPassed(bool waits)
    {
        if (gpu.IsLost) return true;
        using var scope = gpu.Enter();
        using var mode = IgnoreCaptures();
        return (waits ? cuEventSynchronize(stop) : cuEventQuery(stop)) != cudaError_t.cudaErrorNotReady;
    }

    /// <summary>To be called once, when it has passed.</summary>
    public double TakeSeconds()
    {
        if (gpu.IsLost) return 0;
        using var scope = gpu.Enter();
        using var mode = IgnoreCaptures();
        if (cuEventElapsedTime(out float milliseconds, start, stop) != 0) return 0;
        ConcurrentBag<IntPtr> idle = idleEvents.GetOrCreateValue(gpu);
        idle.Add(start);
        idle.Add(stop);
        return milliseconds / 1000.0;
    }

    IntPtr RentEvent() =>
        idleEvents.GetOrCreateValue(gpu).TryTake(out IntPtr signal) || cuEventCreate(out signal, 0) == 0 ? signal : 0;
}
