using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Does what an entry point's exported wrapper does, from the manifest and through the driver.</summary>
internal sealed unsafe class Launcher
{
    const string Variable = "HYBRIDIZER_LAUNCH";

    readonly Step own;
    readonly Plan? plan;

    Launcher(Satellite satellite, StepEntry step, PlanEntry? plan) =>
        (own, this.plan) = (new Step(satellite, step), plan == null ? null : new Plan(satellite, plan, step.Size));

    /// <summary>The room that the argument block needs, since it serves as the routines' frame.</summary>
    public int FrameBytes => own.FrameBytes;

    /// <summary>Null if the kernel is to be launched by its export.</summary>
    public static Launcher? Of(Satellite satellite, KernelEntry entry) =>
        Serves(satellite) && entry.Launch is { } step ? new Launcher(satellite, step, entry.Plan) : null;

    /// <summary>Whether a satellite's kernels are launched from its manifest, where that describes them.</summary>
    public static bool Serves(Satellite satellite)
    {
        bool usesExports = Environment.GetEnvironmentVariable(Variable) switch
        {
            null or "" or "driver" => false,
            "exports" => satellite.Code is NativeCode,
            var other => throw new InvalidOperationException($"{Variable} is '{other}', not 'driver' or 'exports'."),
        };
        return satellite.Flavor == HybridizerFlavor.CUDA && !usesExports;
    }

    [MethodImpl(Call.Hot)]
    [SkipLocalsInit]
    public cudaError_t Run(Launch* launch, byte* frame, Pack memory)
    {
        bool mayChoose = (launch->Flags & Launch.GeneralOnly) == 0;
        KernelCopy copy = mayChoose ? own.Choose(launch, frame) : own.General;
        cudaError_t error;
        if (mayChoose && copy == own.General && plan?.TryStart(launch, frame, memory, null) is { } run)
        {
            run.Continue(out error);
            return error;
        }

        KernelLaunch kernel = default;
        if ((error = kernel.Prepare(launch, memory.Gpu!, copy, frame, out DeviceFunction function)) != 0) return error;
        if ((launch->Flags & Launch.Query) != 0)
        {
            launch->BlocksPerSM = Geometry.BlocksPerMultiprocessor(launch, copy, function);
            return 0;
        }
        if (copy.Entry.TakesServices && (error = kernel.Services.Prepare(launch, copy, memory)) != 0)
            return launch->Fail(error);

        void** parameters = stackalloc void*[copy.Parameters.Length + 1];
        KernelLaunch.PointAt(parameters, &kernel, copy, frame);
        using (Timing.OfKernels(launch->Stream, kernel.Threads)) error = kernel.Queue(parameters, launch->Stream);
        return error == 0 ? 0 : Explain(error, launch, copy, function);
    }

    public PlanRun? TryStartPlan(Launch* launch, byte* frame, Pack memory, AsyncLane lane) =>
        plan != null && (launch->Flags & Launch.GeneralOnly) == 0 && own.Choose(launch, frame) == own.General
            ? plan.TryStart(launch, frame, memory, lane)
            : null;

    static cudaError_t Explain(cudaError_t error, Launch* launch, KernelCopy copy, DeviceFunction function)
    {
        if (error != cudaError_t.cudaErrorCooperativeLaunchTooLarge) return launch->Fail(error);
        long room = Geometry.ResidentBlocks(launch, copy, function);
        return launch->Refuse(
            $"a kernel that synchronizes the grid can have {room} blocks of this size on this GPU, not" +
            $" {Geometry.Volume(launch->Grid)}: change SetDistrib");
    }
}
