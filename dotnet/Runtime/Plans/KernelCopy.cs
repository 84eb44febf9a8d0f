using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>One form of a step's kernel: when it may run, and what it takes.</summary>
internal sealed unsafe class KernelCopy
{
    public readonly CopyEntry Entry;
    public readonly Routine? Iterations, SharedBytes;
    public readonly Cover? Cover;
    /// <summary>Where its parameters lie in the step's frame. The services come before them.</summary>
    public readonly int[] Parameters;
    /// <summary>Where the last of them ends.</summary>
    public readonly int ParameterBytes;
    public readonly int FrameBytes;

    readonly Satellite satellite;
    readonly Routine? guard;
    readonly DeviceFunction?[] functions = new DeviceFunction?[Driver.DeviceCount];

    public KernelCopy(Satellite satellite, StepEntry step, CopyEntry entry, Cover? cover)
    {
        (this.satellite, Entry, Cover) = (satellite, entry, cover);
        guard = Routine.Of(satellite.Manifest, entry.Guard);
        Iterations = Routine.Of(satellite.Manifest, entry.Iterations);
        SharedBytes = Routine.Of(satellite.Manifest, entry.SharedBytes);
        HostFieldEntry[] fields = entry.TakesFields ? step.Fields : [];
        Parameters = [.. step.Parameters, .. Array.ConvertAll(fields, field => field.To)];
        ParameterBytes = fields is [.., var last] ? last.To + last.Size : step.Size;
        FrameBytes = ParameterBytes;
        foreach (Routine? routine in new[] { guard, Iterations, SharedBytes })
            FrameBytes = Math.Max(FrameBytes, routine?.FrameBytes ?? 0);
    }

    public bool Has(Traits traits) => (Entry.Traits & traits) != 0;

    [MethodImpl(Call.Inline)]
    public bool Fits(Launch* launch, byte* frame, bool hasFields) =>
        (hasFields || !Entry.TakesFields)
        && (launch->Flags & Entry.Flags) == Entry.Flags
        && (!Entry.NeedsGeometry || Geometry.IsWhole(launch->Grid) && Geometry.IsWhole(launch->Block))
        && (guard == null || guard.Evaluate(frame, &launch->Grid) != 0);

    [MethodImpl(Call.Inline)]
    public cudaError_t TryLoad(Gpu gpu, out DeviceFunction function)
    {
        // A reset makes another Gpu with the same number.
        ref DeviceFunction? known = ref functions[gpu.Ordinal];
        cudaError_t error = known?.Gpu == gpu ? 0 : DeviceFunction.TryLoad(satellite, Entry.Function, gpu, out known);
        function = known!;
        return error;
    }
}
