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

    /// <summary>Gives false, and does nothing, if this launch needs the general kernel.</summary>
    [MethodImpl(Call.Hot)]
    public bool TryRun(Launch* launch, byte* arguments, Pack memory, out cudaError_t error)
    {
        static bool IsOneOrOpen(dim3 extent) => Geometry.IsOpen(extent) || extent is { x: 1, y: 1, z: 1 };

        error = 0;
        if ((launch->Flags & Launch.Query) != 0) return false;
        if (Entry.NeedsOneThread && !(IsOneOrOpen(launch->Grid) && IsOneOrOpen(launch->Block))) return false;
        bool isCaptured = launch->Stream != 0 && Capture.IsCapturing(launch->Stream);
        if (isCaptured && Entry.Waits) return false;

        // A run that throws is not used again.
        PlanRun run = Interlocked.Exchange(ref idle, null) ?? new PlanRun(this);
        bool hasFields = run.TryStart(launch, new ReadOnlySpan<byte>(arguments, argumentBytes));
        if (hasFields) error = run.Finish(launch, memory, isCaptured);
        idle = run;
        return hasFields;
    }
}
