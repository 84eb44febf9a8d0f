using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// What the launches in a CUDA graph depend on: resident arrays to keep in step, and memory to keep alive.
/// </summary>
internal sealed unsafe class Capture(Gpu gpu, ulong id)
{
    const int Active = 1;

    // By the stream that began it, and afterwards by each graph and executable graph that came from it.
    static readonly Dictionary<IntPtr, Capture> recording = [], finished = [];
    static volatile int recordingCount;

    readonly ulong id = id;
    readonly List<Block> blocks = [];
    readonly Dictionary<ResidentArray, (IntPtr Address, bool Writes)> residents =
        new(ReferenceEqualityComparer.Instance);
    int handles;

    public static bool IsCapturing(IntPtr stream)
    {
        int status;
        ulong id;
        return Driver.cuStreamGetCaptureInfo(stream, &status, &id) == 0 && status != 0;
    }

    static ulong? IdOf(IntPtr stream)
    {
        int status;
        ulong id;
        return Driver.cuStreamGetCaptureInfo(stream, &status, &id) == 0 && status == Active ? id : null;
    }

    public static void Begin(IntPtr stream, Gpu gpu)
    {
        lock (recording)
        {
            recording[stream] = new Capture(gpu, IdOf(stream) ?? 0);
            recordingCount = recording.Count;
        }
    }

    /// <summary>The capture that a stream is part of. It may have joined one by waiting for an event.</summary>
    [MethodImpl(Call.Hot)]
    public static Capture? On(IntPtr stream)
    {
        if (recordingCount == 0 || IdOf(stream) is not { } id) return null;
        lock (recording)
            foreach (Capture capture in recording.Values)
                if (capture.id == id) return capture;
        return null;
    }

    public static void End(IntPtr stream, IntPtr graph)
    {
        Capture? capture;
        lock (recording)
        {
            if (!recording.Remove(stream, out capture)) return;
            recordingCount = recording.Count;
        }
        if (graph == 0) capture.ReturnBlocks();
        else
            lock (finished) (finished[graph], capture.handles) = (capture, 1);
    }

    public static Capture? Of(IntPtr handle)
    {
        lock (finished) return finished.GetValueOrDefault(handle);
    }

    public static void Share(IntPtr graph, IntPtr executable)
    {
        lock (finished)
            if (finished.TryGetValue(graph, out Capture? capture)) (finished[executable] = capture).handles++;
    }

    public static void Release(IntPtr handle)
    {
        Capture? capture;
        lock (finished)
            if (!finished.Remove(handle, out capture) || --capture.handles > 0) return;
        capture.ReturnBlocks();
    }

    /// <summary>Takes the blocks out of a call's list.</summary>
    public void Adopt(List<Block> rented)
    {
        lock (blocks) blocks.AddRange(rented);
        rented.Clear();
    }

    /// <summary>Notes a resident array, and the address of its device copy.</summary>
    public void Use(ResidentArray resident, IntPtr address, bool writes)
    {
        lock (residents) residents[resident] = (address, writes || residents.GetValueOrDefault(resident).Writes);
    }

    /// <summary>Queues the graph, and keeps its resident arrays in step as a launch does.</summary>
    public cudaError_t Replay(IntPtr executable, IntPtr stream)
    {
        using var scope = gpu.Enter();
        gpu.ThrowQueuedFault();
        using CallProfile? profile = CallProfile.Begin("(graph)", gpu, stream);
        using Turn turn = Turn.Rent();
        foreach (var (resident, use) in residents) turn.Wanted.Add(resident, use.Writes);
        turn.Start();
        foreach (var (resident, use) in residents)
            if (resident.UseDevice(resident.Home ?? gpu, onStream: true) != use.Address)
                throw new InvalidOperationException(
                    "A resident array has been on another GPU since the capture. Capture the graph again.");
        cudaError_t error;
        using (Timing.OfKernels(stream)) error = Driver.cuGraphLaunch(executable, stream);
        if (error == 0)
            foreach (var (resident, use) in residents) resident.NoteLaunch(use.Writes, waited: false);
        return error;
    }

    void ReturnBlocks()
    {
        if (blocks.Count == 0 || gpu.IsLost) return;
        // A replay may still be running.
        using var scope = gpu.Enter();
        Driver.cuCtxSynchronize();
        blocks.ForEach(block => block.Return());
    }
}
