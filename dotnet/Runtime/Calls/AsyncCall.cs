using System.Runtime.CompilerServices;
using static System.Threading.Tasks.ConfigureAwaitOptions;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Takes a <see cref="Call"/> through its stages, and lets go of the thread wherever that would wait: for its turn, for a
/// lane, and for the GPU. It joins the queue on the caller's thread, so calls take turns in the order in which they began.
/// </summary>
internal sealed class AsyncCall(
    HybRunner runner, Settings settings, Gpu? gpu, CompiledKernel kernel, bool[] isRawPointer, IntPtr[] values,
    CancellationToken token) : IDisposable
{
    readonly Call call = Call.Rent();
    readonly AsyncLanes lanes = AsyncLanes.Of(gpu);
    readonly Launch[] launch = GC.AllocateArray<Launch>(1, pinned: true);
    CallProfile? profile;
    AsyncLane? lane;
    /// <summary>Only for a plan that is carried out through the driver, until it has ended.</summary>
    PlanRun? plan;
    IntPtr stream;
    bool isCancelled;

    /// <summary><paramref name="values"/> is pinned, and has the address of each argument but the statics.</summary>
    public static async Task Run(
        HybRunner runner, Settings settings, CompiledKernel general, bool[] isRawPointer, IntPtr[] values, CancellationToken token)
    {
        token.ThrowIfCancellationRequested();
        Gpu? gpu = runner.GpuFor(settings);
        while (true)
        {
            using DispatchSurvey? survey = Survey(general, isRawPointer, values, out CompiledKernel kernel);
            using var attempt = new AsyncCall(runner, settings, gpu, kernel, isRawPointer, values, token);
            if (await attempt.TryRun(survey).ConfigureAwait(false)) return;
        }
    }

    static unsafe DispatchSurvey? Survey(CompiledKernel general, bool[] isRawPointer, IntPtr[] values, out CompiledKernel kernel)
    {
        DispatchSurvey? survey = general.Needs is { } needs ? DispatchSurvey.Of(needs, isRawPointer, AddressOf(values)) : null;
        kernel = general.Needs?.VariantFor(survey!) ?? general;
        return survey;
    }

    static unsafe byte** AddressOf(IntPtr[] values) => (byte**)Unsafe.AsPointer(ref Bytes.OfArray(values));

    unsafe byte** Values => AddressOf(values);

    unsafe Launch* Launch => (Launch*)Unsafe.AsPointer(ref launch[0]);

    /// <summary>Gives false, and does nothing, if the survey that chose the kernel turns out to be stale.</summary>
    async Task<bool> TryRun(DispatchSurvey? survey)
    {
        Begin();
        while (!TryTakeTurn()) await call.Turn.WaitToReadAgain(token).ConfigureAwait(false);
        if (IsStale(survey)) return false;

        // A call that waits holds no memory.
        Task admission = lanes.Enter(token);
        bool hasForgotten = !admission.IsCompleted;
        if (hasForgotten) Forget();
        await admission.ConfigureAwait(ForceYielding);
        try
        {
            token.ThrowIfCancellationRequested();
            Start(hasForgotten);
            while (ContinuePlan() is { } pause) await pause.ConfigureAwait(false);
            if (gpu != null) call.NoteEnd(kernel, await QueueResults().ConfigureAwait(false));
            Finish();
            return true;
        }
        finally
        {
            lanes.Leave(lane);
        }
    }

    /// <summary>Each stage may be on another thread, which needs the GPU's context and the profile.</summary>
    readonly struct Stage(Gpu.Scope scope, CallProfile? profile) : IDisposable
    {
        public void Dispose()
        {
            profile?.Pause();
            profile?.Leave();
            scope.Dispose();
        }
    }

    Stage Enter()
    {
        profile?.Enter();
        profile?.Resume();
        return new Stage(gpu?.Enter() ?? default, profile);
    }

    unsafe void Begin()
    {
        if (Profile.IsOn) profile = CallProfile.Begin(KernelNames.Of(kernel), gpu, 0);
        using var stage = new Stage(gpu?.Enter() ?? default, profile);
        bool onStream = gpu != null && settings.Stream != 0;
        if (onStream && Capture.IsCapturing(settings.Stream))
            throw new InvalidOperationException($"RunAsync waits for {kernel.Name}, so it cannot be captured in a graph. Use Run.");
        call.Begin(kernel, gpu, onStream, null, Values, copiesStatics: true);
    }

    unsafe bool TryTakeTurn()
    {
        using Stage stage = Enter();
        call.Read(kernel, isRawPointer, Values);
        if (call.Turn.TryStartAtOnce()) return true;
        call.Forget();
        return false;
    }

    unsafe bool IsStale(DispatchSurvey? survey) => survey?.IsStale(isRawPointer, Values) == true;

    void Forget()
    {
        using Stage stage = Enter();
        call.Forget();
    }

    unsafe void Start(bool readsAgain)
    {
        using Stage stage = Enter();
        if (gpu != null) stream = (lane = lanes.Take()).Start(settings.Stream, token);
        if (readsAgain) call.Read(kernel, isRawPointer, Values);
        call.Load(kernel);
        call.Prepare(out *Launch, runner, settings, kernel, stream, null, waits: true);
        plan = lane == null ? null : kernel.TryStartPlan(Launch, call.Block, call.Pack, lane);
        if (plan == null) NoteLaunch(RunWrapper());
    }

    // An export that has several launches returns only after its last wait, and on the CPU each does the work itself.
    unsafe int RunWrapper()
    {
        Launch->Flags |= Host.Launch.CanBeCancelled;
        using CancellationTokenRegistration registration = token.UnsafeRegister(
            static launch => Volatile.Write(ref ((Launch[])launch!)[0].IsCancelled, 1), launch);
        return kernel.Wrapper(Launch, call.Block, call.Pack);
    }

    /// <summary>Gives what the plan waits for, or null once all is queued.</summary>
    Task? ContinuePlan()
    {
        if (plan == null) return null;
        using Stage stage = Enter();
        using Timing timing = Timing.OfWaiting();
        if (plan.Continue(out cudaError_t error) is { } pause) return pause;
        plan = null;
        NoteLaunch((int)error);
        return null;
    }

    void NoteLaunch(int code)
    {
        isCancelled = code == Host.Launch.Cancelled;
        if (code != 0 && !isCancelled) throw call.Failure(kernel, launch[0], code);
        call.NoteLaunch();
    }

    Task<cudaError_t> QueueResults()
    {
        using Stage stage = Enter();
        call.QueueResults(stream);
        return lane!.WhenDone();
    }

    void Finish()
    {
        using Stage stage = Enter();
        runner.LastKernelDuration.Stop();
        call.Finish(kernel, gpu, launch[0], isCancelled);
        if (isCancelled) throw new OperationCanceledException(token);
    }

    public void Dispose()
    {
        using Gpu.Scope scope = gpu?.Enter() ?? default;
        profile?.Enter();
        profile?.Resume();
        call.End(stream);
        profile?.Dispose();
    }
}
