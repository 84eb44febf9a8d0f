using System.Runtime.CompilerServices;
using System.Runtime.Intrinsics;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Runs a kernel from start to end. Each thread keeps one, so a call allocates nothing. <see cref="AsyncCall"/> goes
/// through the same stages as <see cref="Run"/>.
/// </summary>
internal sealed unsafe class Call
{
    /// <summary>
    /// For the path of every launch, which is three times slower until tiered compilation gets to it.
    /// </summary>
    public const MethodImplOptions Hot = MethodImplOptions.AggressiveOptimization;

    /// <summary>For the small steps on that path, whose calls would cost more than they do.</summary>
    public const MethodImplOptions Inline = MethodImplOptions.AggressiveInlining;

    const int BlockAlign = 16;

    static readonly object Success = 0;

    [ThreadStatic] static Call? idle;

    readonly Marshaller marshaller = new();
    readonly Turn turn = new();
    StaticCopies? statics;
    byte[] blockStorage = [];
    // Whether the stream has work that uses this call's memory.
    bool inFlight;

    public Turn Turn => turn;

    public Pack Pack => marshaller.Pack;

    /// <summary>The kernel's arguments.</summary>
    public byte* Block => (byte*)Bytes.Align((long)Unsafe.AsPointer(ref blockStorage[0]), BlockAlign);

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
        Gpu? gpu = runner.GpuFor(settings);
        using Gpu.Scope scope = gpu?.Enter() ?? default;
        using CallProfile? profile =
            Profile.IsOn ? CallProfile.Begin(KernelNames.Of(kernel), gpu, settings.Stream) : null;
        Call call = Rent();
        try
        {
            return call.Run(runner, settings, gpu, kernel, isRawPointer, values, survey);
        }
        finally
        {
            call.End(settings.Stream);
        }
    }

    [MethodImpl(Inline)]
    public static Call Rent()
    {
        // A call runs the application's code, such as a console writer, and that may call a kernel too.
        Call call = idle ?? new Call();
        idle = null;
        return call;
    }

    /// <summary>Gives up all that the call holds, at whatever stage, and keeps it for the next.</summary>
    [MethodImpl(Inline)]
    public void End(IntPtr stream)
    {
        if (inFlight) Driver.cuStreamSynchronize(stream);
        inFlight = false;
        turn.End();
        marshaller.End();
        statics?.Dispose();
        statics = null;
        idle = this;
    }

    [MethodImpl(Hot)]
    bool Run(
        HybRunner runner, in Settings settings, Gpu? gpu, CompiledKernel kernel, bool[] isRawPointer, byte** values,
        DispatchSurvey? survey)
    {
        Pack pack = marshaller.Pack;
        if (pack.Gpu != gpu) pack.Gpu = gpu;
        IntPtr stream = gpu == null ? 0 : settings.Stream;
        Capture? capture = stream == 0 ? null : Capture.On(stream);

        FlatArguments? flat = gpu != null && capture == null ? kernel.Flat : null;
        FlatArguments.Found found = default;
        if (flat?.TrySend(turn, gpu!, stream != 0, isRawPointer, values, ZeroedBlock(kernel), ref found) != true)
        {
            flat = null;
            Begin(kernel, gpu, stream != 0, capture, values, copiesStatics: !StaticFields.HaveAddresses);
            for (Read(kernel, isRawPointer, values); !turn.TryStart(); Read(kernel, isRawPointer, values)) Forget();
            if (survey != null && survey.IsStale(isRawPointer, values)) return false;
            Load(kernel);
        }

        bool waits = stream == 0 || marshaller.HasResults || kernel.Entry.Prints;
        Prepare(out Launch launch, runner, settings, kernel, stream, capture, waits);
        int code = kernel.Wrapper(&launch, Block, pack);
        // A launch through the driver rents memory as it goes.
        capture?.Adopt(pack.Blocks);
        if (code == 0 && flat != null) flat.NoteLaunch(found, waits);
        else if (code == 0) marshaller.NoteLaunch(waits);
        if (code == 0 && gpu != null && waits)
        {
            QueueResults(stream);
            using (Timing.OfWaiting()) NoteEnd(kernel, Driver.cuStreamSynchronize(stream));
        }
        runner.LastKernelDuration.Stop();

        if (code != 0) throw Failure(kernel, launch, code);
        if (!waits)
        {
            if (inFlight && pack.Blocks.Count > 0) gpu!.ReturnLater(pack.Blocks, stream);
            inFlight = false;
            ContextLoss.LastQueued = kernel.Name;
            return true;
        }
        Finish(kernel, gpu, launch, isCancelled: false);
        return true;
    }

    /// <summary>Joins the queue for the host's data.</summary>
    [MethodImpl(Inline)]
    public void Begin(CompiledKernel kernel, Gpu? gpu, bool onStream, Capture? capture, byte** values, bool copiesStatics)
    {
        Pack.Gpu = gpu;
        marshaller.Begin(kernel, gpu, onStream, capture);
        if (copiesStatics && kernel.Statics.Length > 0) statics = new StaticCopies(kernel, values);
        turn.BeginReading();
    }

    /// <summary>Sends the arguments, and lists what the turn must claim. It counts only once no other call is writing them.</summary>
    [MethodImpl(Hot)]
    public void Read(CompiledKernel kernel, bool[] isRawPointer, byte** values)
    {
        statics?.Load();
        marshaller.Send(isRawPointer, values, ZeroedBlock(kernel));
        marshaller.Claim(turn.Wanted, values);
        foreach (var (identity, isWritten) in kernel.Statics) turn.Wanted.Add(identity, 0, Parts.Whole(isWritten));
    }

    /// <summary>Undoes <see cref="Read"/>.</summary>
    public void Forget() => marshaller.Reset();

    /// <summary>Moves the bulk of the data, once the call has its turn.</summary>
    [MethodImpl(Inline)]
    public void Load(CompiledKernel kernel)
    {
        marshaller.Load(Block);
        if (kernel.Entry.BlockAddress is { } offset) *(IntPtr*)(Block + offset) = Pack.Add(Block, kernel.Entry.Size);
    }

    /// <summary>Does all that must come just before the launch.</summary>
    [MethodImpl(Hot)]
    public void Prepare(
        out Launch launch, HybRunner runner, in Settings settings, CompiledKernel kernel, IntPtr stream, Capture? capture,
        bool waits)
    {
        Pack pack = marshaller.Pack;
        Gpu? gpu = pack.Gpu;
        launch = Describe(runner, settings, kernel, stream);
        if (kernel.Entry.Faults) launch.Fault = waits ? OwnFault() : QueuedFault(gpu!, kernel, capture);
        if (kernel.Entry.Faults && waits && kernel.Satellite.Manifest.FaultsReadMemory) launch.Flags |= Launch.KeepsMemory;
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
    }

    /// <summary>For a launch that the call will wait for.</summary>
    public void NoteLaunch() => marshaller.NoteLaunch(true);

    public Exception Failure(CompiledKernel kernel, in Launch launch, int code)
    {
        turn.End();
        marshaller.AdoptMemory(launch);
        // On the CPU, a fault can be what made the rest of the kernel fail.
        bool faulted = Pack.Gpu == null && launch.Fault != null && launch.Fault->Claimed != 0;
        return faulted ? launch.Fault->ToException(kernel.Satellite, marshaller.Tokens.Cancelled) : launch.Failure(kernel, code);
    }

    [MethodImpl(Inline)]
    public void QueueResults(IntPtr stream)
    {
        // The GPU is busy meanwhile, so this copy costs no time.
        marshaller.Pack.KeepOriginals();
        marshaller.Pack.QueueDownload(stream);
    }

    /// <summary>Takes the outcome of the wait for the stream.</summary>
    [MethodImpl(Inline)]
    public void NoteEnd(CompiledKernel kernel, cudaError_t error)
    {
        inFlight = false;
        if (error != 0) throw CudaException.From(error, $"finish {kernel.Name}");
    }

    [MethodImpl(Hot)]
    public void Finish(CompiledKernel kernel, Gpu? gpu, in Launch launch, bool isCancelled)
    {
        bool faulted = kernel.Entry.Faults && launch.Fault->Claimed != 0;
        marshaller.AdoptMemory(launch);
        try
        {
            if (!faulted && !isCancelled)
            {
                marshaller.Receive();
                statics?.Store();
            }
        }
        finally
        {
            if (gpu == null && KeptArray.Any) marshaller.WatchKeptArrays();
            // The console's writer and the exception's constructor are the application's code, and may use the data.
            turn.End();
            if (kernel.Entry.Prints) Log.Print(kernel, gpu, launch.Log, launch.LogBytes);
        }
        if (faulted) throw launch.Fault->ToException(kernel.Satellite, marshaller.Tokens.Cancelled);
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
                | (marshaller.RefersToField ? Launch.GeneralOnly : 0)
                | (marshaller.MayReceiveReferences ? Launch.KeepsMemory : 0),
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
        if (blockStorage.Length < kernel.BlockBytes + 2 * BlockAlign)
            blockStorage = GC.AllocateArray<byte>(Math.Max(512, kernel.BlockBytes + 2 * BlockAlign), pinned: true);
        byte* block = Block;
        // A call to memset would cost more than most blocks take.
        for (int at = 0; at < kernel.Entry.Size; at += BlockAlign) *(Vector128<byte>*)(block + at) = default;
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
