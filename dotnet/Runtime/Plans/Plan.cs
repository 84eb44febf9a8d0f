using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// An entry point as a routine on the host, which launches a step for each loop and each run of sequential code.
/// </summary>
internal sealed unsafe class Plan
{
    public readonly PlanEntry Entry;
    public readonly Routine Routine;
    public readonly Step[] Steps;
    public readonly GraphCache Graphs = new();

    readonly int argumentBytes;
    PlanRun? idle;

    public Plan(Satellite satellite, PlanEntry entry, int argumentBytes)
    {
        (Entry, Routine, this.argumentBytes) = (entry, Routine.Of(satellite.Manifest, entry.Routine)!, argumentBytes);
        Steps = Array.ConvertAll(entry.Steps, step => new Step(satellite, step));
    }

    /// <summary>Gives null, and does nothing, if this launch needs the general kernel.</summary>
    [MethodImpl(Call.Hot)]
    public PlanRun? TryStart(Launch* launch, byte* arguments, Pack memory, AsyncLane? lane)
    {
        static bool IsOneOrOpen(dim3 extent) => Geometry.IsOpen(extent) || extent is { x: 1, y: 1, z: 1 };

        if ((launch->Flags & Launch.Query) != 0) return null;
        if (Entry.NeedsOneThread && !(IsOneOrOpen(launch->Grid) && IsOneOrOpen(launch->Block))) return null;
        bool isCaptured = launch->Stream != 0 && Capture.IsCapturing(launch->Stream);
        if (isCaptured && Entry.Waits) return null;

        PlanRun run = Interlocked.Exchange(ref idle, null) ?? new PlanRun(this);
        if (!run.TryReadArguments(launch, new ReadOnlySpan<byte>(arguments, argumentBytes)))
        {
            idle = run;
            return null;
        }
        run.Start(launch, memory, isCaptured, lane);
        return run;
    }

    /// <summary>Keeps a run that has ended for the next call. One that throws is not used again.</summary>
    public void Return(PlanRun run) => idle = run;
}
