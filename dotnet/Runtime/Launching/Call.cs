using System.Runtime.CompilerServices;
using System.Runtime.Intrinsics;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Runs a kernel from start to end. Each thread keeps one, so a call allocates nothing.</summary>
internal sealed unsafe class Call
{
    /// <summary>
    /// For the path of every launch, which is three times slower until tiered compilation gets to it.
    /// </summary>
    public const MethodImplOptions Hot = MethodImplOptions.AggressiveOptimization;

    /// <summary>For the small steps on that path, whose calls would cost more than they do.</summary>
    public const MethodImplOptions Inline = MethodImplOptions.AggressiveInlining;

    static readonly object Success = 0;

    [ThreadStatic] static Call? idle;

    readonly Marshaller marshaller = new();
    readonly Turn turn = new();
    StaticCopies? statics;
    byte[] blockStorage = [];
    // Whether the stream has work that uses this call's memory.
    bool inFlight;

    /// <summary>Called by a <see cref="Signature"/>'s stub, with the address of each argument.</summary>
    [MethodImpl(Hot)]
    public static object Invoke(KernelProxy proxy, bool[] isRawPointer, CompiledKernel kernel, byte** values)
    {
        Start(proxy.Runner, proxy.Runner.TakeSettings(), kernel, isRawPointer, values);
        return Success;
    }

    [MethodImpl(Inline)]
    public static void Start(HybRunner runner, in Settings settings, CompiledKernel kernel, bool[] isRawPointer, byte** values)
    {
        if (kernel.Needs is { } needs) needs.Invoke(runner, settings, isRawPointer, values);
        else TryInvoke(runner, settings, kernel, isRawPointer, values, null);
    }

    /// <summary>Gives false, and does nothing, if the survey that chose the kernel turns out to be stale.</summary>
    [MethodImpl(Hot)]
    public static bool TryInvoke(
        HybRunner runner, in Settings settings, CompiledKernel kernel, bool[] isRawPointer, byte** values,
        DispatchSurvey? survey)
    {
        // A call runs the application's code, such as a console writer, and that may call a kernel too.
        ref Call? slot = ref idle;
        Call call = slot ?? new Call();
        slot = null;

        Gpu? gpu = runner.GpuFor(settings);
        using Gpu.Scope scope = gpu?.Enter() ?? default;
        using CallProfile? profile = Profile.IsOn ? CallProfile.Begin(kernel.Name, gpu, settings.Stream) : null;
        try
        {
            return call.Run(runner, settings, gpu, kernel, isRawPointer, values, survey);
        }
        finally
        {
            if (call.inFlight) Driver.cuStreamSynchronize(settings.Stream);
            call.inFlight = false;
            call.turn.End();
            call.marshaller.End();
            call.statics?.Dispose();
            call.statics = null;
            slot = call;
        }
    }

    [MethodImpl(Hot)]
    bool Run(
        HybRunner runner, in Settings settings, Gpu? gpu, CompiledKernel kernel, bool[] isRawPointer, byte** values,
        DispatchSurvey? survey)
    {
        KernelEntry entry = kernel.Entry;
        Pack pack = marshaller.Pack;
        if (pack.Gpu != gpu) pack.Gpu = gpu;
        IntPtr stream = gpu == null ? 0 : settings.Stream;
        Capture? capture = stream == 0 ? null : Capture.On(stream);

        byte* block = ZeroedBlock(kernel);
        FlatArguments? flat = gpu != null && capture == null ? kernel.Flat : null;
        FlatArguments.Found found = default;
        if (flat?.TrySend(turn, gpu!, stream != 0, isRawPointer, values, block, ref found) != true)
        {
            flat = null;
            marshaller.Begin(kernel, gpu, stream != 0, capture);
            if (!StaticFields.HaveAddresses && kernel.Statics.Length > 0) statics = new StaticCopies(kernel, values);
            TakeTurn(kernel, isRawPointer, values);
            if (survey != null && survey.IsStale(isRawPointer, values)) return false;
            marshaller.Load();
            if (entry.BlockAddress is { } offset) *(IntPtr*)(block + offset) = pack.Add(block, entry.Size);
        }

        bool waits = stream == 0 || marshaller.HasResults || entry.Prints;
        Launch launch = Describe(runner, settings, kernel, stream);
        if (entry.Faults) launch.Fault = waits ? OwnFault() : QueuedFault(gpu!, kernel, capture);
        bool needsMemory = pack.Blocks.Count > 0 || launch.WorkspaceBytes > 0;
        if (stream != 0 && (waits || needsMemory)) CheckCapture(kernel, stream, capture, waits);

        if (gpu != null && needsMemory)
        {
            inFlight = capture == null;
            // A graph keeps the copy that is recorded here, even if the launch then fails.
            capture?.Adopt(pack.Blocks);
            pack.QueueUpload(stream);
        }
        if (gpu == null) pack.KeepOriginals();
        if (waits) runner.LastKernelDuration.Restart();
        else runner.LastKernelDuration.Reset();
        int code = kernel.Wrapper(&launch, block, pack);
        // A launch through the driver rents memory as it goes.
        capture?.Adopt(pack.Blocks);
        if (code == 0 && flat != null) flat.NoteLaunch(found, waits);
        else if (code == 0) marshaller.NoteLaunch(waits);
        if (code == 0 && gpu != null && waits) Wait(kernel, stream);
        runner.LastKernelDuration.Stop();

        if (code != 0)
        {
            turn.End();
            // On the CPU, a fault can be what made the rest of the kernel fail.
            bool faulted = gpu == null && launch.Fault != null && launch.Fault->Claimed != 0;
            throw faulted ? launch.Fault->ToException(kernel.Satellite) : launch.Failure(kernel, code);
        }
        if (!waits)
        {
            if (inFlight && pack.Blocks.Count > 0) gpu!.ReturnLater(pack.Blocks, stream);
            inFlight = false;
            ContextLoss.LastQueued = kernel;
            return true;
        }
        Finish(kernel, gpu, launch);
        return true;
    }

    /// <summary>Sends the arguments as they are once no other call is writing them.</summary>
    [MethodImpl(Hot)]
    void TakeTurn(CompiledKernel kernel, bool[] isRawPointer, byte** values)
    {
        turn.BeginReading();
        while (true)
        {
            statics?.Load();
            marshaller.Send(isRawPointer, values, ZeroedBlock(kernel));
            marshaller.Claim(turn.Wanted, values);
            foreach (var (identity, isWritten) in kernel.Statics) turn.Wanted.Add(identity, 0, Parts.Whole(isWritten));
            if (turn.TryStart()) return;
            marshaller.Reset();
        }
    }

    [MethodImpl(Hot)]
    void Finish(CompiledKernel kernel, Gpu? gpu, in Launch launch)
    {
        bool faulted = kernel.Entry.Faults && launch.Fault->Claimed != 0;
        try
        {
            if (!faulted) marshaller.Receive();
            if (!faulted) statics?.Store();
        }
        finally
        {
            if (gpu == null && KeptArray.Any) marshaller.WatchKeptArrays();
            // The console's writer and the exception's constructor are the application's code, and may use the data.
            turn.End();
            if (kernel.Entry.Prints) Log.Print(kernel, gpu, launch.Log, launch.LogBytes);
        }
        if (faulted) throw launch.Fault->ToException(kernel.Satellite);
    }

    [MethodImpl(Hot)]
    Launch Describe(HybRunner runner, in Settings settings, CompiledKernel kernel, IntPtr stream)
    {
        KernelEntry entry = kernel.Entry;
        var launch = new Launch
        {
            Grid = settings.Grid,
            Block = settings.Block,
            SharedBytes = settings.SharedBytes,
            StackBytes = runner.StackBytes,
            Flags = (settings.GridSync ? Launch.Cooperative : 0) | (marshaller.MayShareRows ? 0 : Launch.UnsharedRows)
                | (marshaller.MayHaveUnevenRows ? 0 : Launch.EvenRows)
                | (marshaller.RefersToField ? Launch.GeneralOnly : 0),
            Stream = stream,
        };
        marshaller.Pack.ShowChunks(ref launch);
        if (entry.Threads != ThreadRule.AsCompiled) LaunchNeeds.Apply(entry.Threads, ref launch);
        if (entry.OpenGridNotice != null && launch.Grid.x == 0) Notices.Tell(entry.OpenGridNotice);
        if (entry.Allocates || entry.Forks || entry.SyncsGrid || entry.MergesParts)
        {
            launch.WorkspaceBytes =
                Launch.WorkspaceHeaderBytes + (entry.Allocates || entry.Forks ? runner.ArenaBytes : 0);
            if (!entry.Allocates || runner.ArenaLimit == null) launch.Flags |= Launch.HasReserve;
            // Otherwise it is rented if a kernel that is chosen needs it.
            if (!kernel.UsesDriver) launch.RentWorkspace(marshaller.Pack, entry.Allocates);
        }
        if (entry.NeedsLog)
        {
            launch.LogBytes = entry.Prints ? runner.LogBytes : Log.HeaderBytes;
            launch.Log = marshaller.Pack.RentBuffer(launch.LogBytes).Address;
        }
        return launch;
    }

    [MethodImpl(Hot)]
    void Wait(CompiledKernel kernel, IntPtr stream)
    {
        // The GPU is busy meanwhile, so this copy costs no time.
        marshaller.Pack.KeepOriginals();
        marshaller.Pack.QueueDownload(stream);
        inFlight = false;
        using Timing timing = Timing.OfWaiting();
        cudaError_t error = Driver.cuStreamSynchronize(stream);
        if (error != 0) throw CudaException.From(error, $"finish {kernel.Name}");
    }

    Fault* OwnFault()
    {
        var fault = (Fault*)marshaller.Pack.RentMirrored(sizeof(Fault)).Host;
        *fault = default;
        return fault;
    }

    static Fault* QueuedFault(Gpu gpu, CompiledKernel kernel, Capture? capture)
    {
        Fault* fault = gpu.QueuedFault(kernel.Satellite);
        if (fault->Claimed != 0 && capture == null) gpu.ThrowQueuedFault();
        return fault;
    }

    static void CheckCapture(CompiledKernel kernel, IntPtr stream, Capture? capture, bool waits)
    {
        if (capture != null && waits)
            throw new InvalidOperationException(
                $"{kernel.Name} cannot be captured in a graph, because it prints or has results to copy to the host." +
                " Keep its results in resident arrays.");
        if (capture == null && Capture.IsCapturing(stream))
            throw new InvalidOperationException(
                $"{kernel.Name} needs memory that has to live as long as the graph. Start the capture with" +
                " cuda.StreamBeginCapture.");
    }

    [MethodImpl(Hot)]
    byte* ZeroedBlock(CompiledKernel kernel)
    {
        const int align = 16;
        if (blockStorage.Length < kernel.BlockBytes + 2 * align)
            blockStorage = GC.AllocateArray<byte>(Math.Max(512, kernel.BlockBytes + 2 * align), pinned: true);
        var block = (byte*)Bytes.Align((long)Unsafe.AsPointer(ref blockStorage[0]), align);
        // A call to memset would cost more than most blocks take.
        for (int at = 0; at < kernel.Entry.Size; at += align) *(Vector128<byte>*)(block + at) = default;
        return block;
    }

    public static int MaxBlocksPerSM(HybRunner runner, CompiledKernel kernel, int threads, int sharedBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(threads);
        ArgumentOutOfRangeException.ThrowIfNegative(sharedBytes);
        Gpu? gpu = runner.GpuFor(runner.PeekSettings());
        using Gpu.Scope scope = gpu?.Enter() ?? default;
        var launch = new Launch { Block = threads, SharedBytes = sharedBytes, Flags = Launch.Query };
        var call = new Call();
        int code = kernel.Wrapper(&launch, call.ZeroedBlock(kernel), new Pack { Gpu = gpu });
        GC.KeepAlive(call);
        return code == 0 ? launch.BlocksPerSM : throw launch.Failure(kernel, code);
    }
}
