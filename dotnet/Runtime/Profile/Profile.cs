using System.Diagnostics.Metrics;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Passes the figures of each call to the metrics' listeners, and to the table that HYBRIDIZER_PROFILE asks for.
/// </summary>
internal static class Profile
{
    static readonly ProfileTable? table = ProfileTable.IfWanted();

    static readonly Meter meter = new("Hybridizer");
    static readonly Counter<long>
        calls = meter.CreateCounter<long>("hybridizer.kernel.calls", "{call}", "Calls of kernels and collectives"),
        toDevice = meter.CreateCounter<long>("hybridizer.bytes.to_device", "By", "Data copied to the device"),
        toHost = meter.CreateCounter<long>("hybridizer.bytes.to_host", "By", "Data copied back to the host");
    static readonly Histogram<double>
        kernelTime = meter.CreateHistogram<double>("hybridizer.kernel.duration", "s", "The time of a call's kernels"),
        marshallingTime =
            meter.CreateHistogram<double>("hybridizer.marshalling.duration", "s", "The time a call moves data");
    static readonly Histogram<long> threads =
        meter.CreateHistogram<long>("hybridizer.kernel.threads", "{thread}", "The threads of a call's widest launch");

    /// <summary>The calls whose work the GPU may not have done yet, oldest first.</summary>
    static readonly Queue<CallProfile> unfinished = new();

    public static bool IsOn
    {
        [MethodImpl(Call.Inline)]
        get => table != null || calls.Enabled || kernelTime.Enabled || marshallingTime.Enabled
            || toDevice.Enabled || toHost.Enabled || threads.Enabled;
    }

    /// <summary>Counts a copy for the current call. It has to be this thread's.</summary>
    [MethodImpl(Call.Inline)]
    public static void Uploaded(long bytes)
    {
        if (CallProfile.Current is { } call) call.BytesToDevice += bytes;
    }

    /// <inheritdoc cref="Uploaded"/>
    [MethodImpl(Call.Inline)]
    public static void Downloaded(long bytes)
    {
        if (CallProfile.Current is { } call) call.BytesToHost += bytes;
    }

    /// <summary>Reports a call that has returned. Its times follow once its work has ended.</summary>
    public static void Record(CallProfile call)
    {
        if (!call.HasLaunched && call.BytesToDevice + call.BytesToHost == 0) return;
        var (kernel, flavor) = TagsOf(call);
        if (call.HasLaunched) calls.Add(1, kernel, flavor);
        if (call.Threads > 0) threads.Record(call.Threads, kernel, flavor);
        toDevice.Add(call.BytesToDevice, kernel, flavor);
        toHost.Add(call.BytesToHost, kernel, flavor);
        if (HasEnded(call, waits: false)) RecordTimes(call);
        else
            lock (unfinished) unfinished.Enqueue(call);
        CatchUp();
    }

    /// <summary>
    /// Reports the times of the queued calls that have ended, or that it <paramref name="waits"/> for.
    /// </summary>
    public static void CatchUp(bool waits = false)
    {
        while (unfinished.Count > 0)
        {
            CallProfile? call;
            lock (unfinished)
            {
                if (!unfinished.TryPeek(out call) || !HasEnded(call, waits)) return;
                unfinished.Dequeue();
            }
            RecordTimes(call);
        }
    }

    static bool HasEnded(CallProfile call, bool waits) => call.Spans.TrueForAll(span => span.HasPassed(waits));

    static void RecordTimes(CallProfile call)
    {
        call.Complete();
        var (kernel, flavor) = TagsOf(call);
        if (call.HasLaunched) kernelTime.Record(call.KernelSeconds, kernel, flavor);
        marshallingTime.Record(call.MarshallingSeconds, kernel, flavor);
        table?.Add(call);
    }

    static (KeyValuePair<string, object?>, KeyValuePair<string, object?>) TagsOf(CallProfile call) =>
        (new("kernel", call.Name), new("flavor", call.Gpu == null ? "OMP" : "CUDA"));
}
