using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Measures one call, if anybody is listening. The code that copies and launches finds it as its thread's
/// <see cref="Current"/>. Whatever time the host does not spend in a <see cref="Pause"/> counts as marshalling.
/// </summary>
internal sealed class CallProfile : IDisposable
{
    /// <summary>The name for copies that belong to no call, as when the host reads a resident array.</summary>
    public const string BetweenCalls = "(between calls)";

    [ThreadStatic] static CallProfile? current;
    static bool hasEverBegun;

    public readonly string Name;
    /// <summary>Null on the CPU flavor.</summary>
    public readonly Gpu? Gpu;
    public long BytesToDevice, BytesToHost;
    public double KernelSeconds, MarshallingSeconds;
    /// <summary>Of the widest launch, and what the device has room for. 0 if they are not known.</summary>
    public long Threads, DeviceThreads;
    /// <summary>The part of the kernel time that left most of the device idle, and the longest launch in it.</summary>
    public double NarrowSeconds;
    public (double Seconds, long Threads) LongestNarrow;
    public bool HasLaunched;
    /// <summary>The work that it has put on a stream, whose time is known only later.</summary>
    public readonly List<DeviceSpan> Spans = [];

    readonly long started = Stopwatch.GetTimestamp();
    long pausedTicks, pausedAt;
    int pauses;
    CallProfile? outer;

    CallProfile(string name, Gpu? gpu)
    {
        (Name, Gpu, DeviceThreads, hasEverBegun) = (name, gpu, gpu?.Limits.ResidentThreads ?? 0, true);
        Enter();
    }

    public static CallProfile? Current
    {
        [MethodImpl(Call.Inline)]
        get => hasEverBegun ? current : null;
    }

    /// <summary>Null if the profile is off, or if the stream is being captured, so that nothing runs now.</summary>
    public static CallProfile? Begin(string name, Gpu? gpu, IntPtr stream) =>
        Profile.IsOn && (gpu == null || stream == 0 || !Capture.IsCapturing(stream))
            ? new CallProfile(name, gpu)
            : null;

    /// <summary>For a copy, which needs a profile of its own only outside a call.</summary>
    public static CallProfile? BeginCopy(Gpu gpu) => Current == null ? Begin(BetweenCalls, gpu, 0) : null;

    /// <summary>Makes it this thread's, for a call that goes on here.</summary>
    public void Enter() => (outer, current) = (current, this);

    public void Leave() => (current, outer) = (outer, null);

    /// <summary>The host launches or waits from now until <see cref="Resume"/>. Pauses can nest.</summary>
    public void Pause()
    {
        if (pauses++ == 0) pausedAt = Stopwatch.GetTimestamp();
    }

    public void Resume()
    {
        if (--pauses == 0) pausedTicks += Stopwatch.GetTimestamp() - pausedAt;
    }

    public void NoteLaunch(long threads) => (HasLaunched, Threads) = (true, Math.Max(Threads, threads));

    /// <summary>Adds up the times, once all its work has ended.</summary>
    public void Complete()
    {
        if (Gpu == null && Threads <= DeviceThreads / 2) NoteNarrow(KernelSeconds, Threads);
        foreach (DeviceSpan span in Spans)
        {
            var (seconds, threads) = (span.TakeSeconds(), span.Threads > 0 ? span.Threads : Threads);
            (span.IsCopy ? ref MarshallingSeconds : ref KernelSeconds) += seconds;
            if (!span.IsCopy && threads < DeviceThreads / 8) NoteNarrow(seconds, threads);
        }
    }

    void NoteNarrow(double seconds, long threads)
    {
        if (threads == 0) return;
        NarrowSeconds += seconds;
        if (seconds > LongestNarrow.Seconds) LongestNarrow = (seconds, threads);
    }

    public void Dispose()
    {
        MarshallingSeconds += Stopwatch.GetElapsedTime(started + pausedTicks).TotalSeconds;
        Leave();
        Profile.Record(this);
    }
}
