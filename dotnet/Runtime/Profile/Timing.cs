using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A stretch of the current call, which lasts until it is disposed of. With the profile off it does nothing.
/// </summary>
internal readonly struct Timing : IDisposable
{
    readonly CallProfile? profile;
    readonly DeviceSpan? span;
    /// <summary>When a kernel began on the CPU, or 0.</summary>
    readonly long started;

    Timing(CallProfile profile, DeviceSpan? span, long started)
    {
        (this.profile, this.span, this.started) = (profile, span, started);
        profile.Pause();
    }

    /// <summary>The host prepares launches or waits for them, which is neither kernel time nor marshalling.</summary>
    [MethodImpl(Call.Inline)]
    public static Timing OfWaiting() => CallProfile.Current is { } profile ? new Timing(profile, null, 0) : default;

    /// <summary>Kernels run, or are put on a stream.</summary>
    [MethodImpl(Call.Inline)]
    public static Timing OfKernels(IntPtr stream, long threads = 0) =>
        CallProfile.Current is { } profile ? OfKernels(profile, stream, threads) : default;

    static Timing OfKernels(CallProfile profile, IntPtr stream, long threads)
    {
        profile.NoteLaunch(threads);
        return profile.Gpu is { } gpu
            ? new Timing(profile, new DeviceSpan(gpu, stream, isCopy: false) { Threads = threads }, 0)
            : new Timing(profile, null, Stopwatch.GetTimestamp());
    }

    /// <summary>Copies are put on a stream.</summary>
    [MethodImpl(Call.Inline)]
    public static Timing OfCopies(IntPtr stream) =>
        CallProfile.Current is { Gpu: { } gpu } profile
            ? new Timing(profile, new DeviceSpan(gpu, stream, isCopy: true), 0)
            : default;

    [MethodImpl(Call.Inline)]
    public void Dispose()
    {
        if (profile != null) End(profile);
    }

    void End(CallProfile call)
    {
        if (started != 0) call.KernelSeconds += Stopwatch.GetElapsedTime(started).TotalSeconds;
        if (span?.TryEnd() == true) call.Spans.Add(span);
        call.Resume();
    }
}
