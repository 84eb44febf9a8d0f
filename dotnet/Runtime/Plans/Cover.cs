using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Turns the default grid into one that has a thread for each element, as <c>hyb::cover_grid</c> does.
/// </summary>
internal sealed unsafe class Cover
{
    readonly HostFieldEntry[] fields;
    /// <summary>For each axis, the blocks along it, from the grid so far and the block.</summary>
    readonly Routine?[] axes;
    readonly int argumentBytes, frameBytes;

    public Cover(Manifest manifest, CoverEntry entry, int argumentBytes)
    {
        (fields, this.argumentBytes) = (entry.Fields, argumentBytes);
        axes = Array.ConvertAll(entry.Axes, routine => Routine.Of(manifest, routine));
        foreach (Routine? routine in axes) frameBytes = Math.Max(frameBytes, routine?.FrameBytes ?? 0);
    }

    /// <summary>Leaves the grid as it is if the host cannot read a bound.</summary>
    [MethodImpl(Call.Hot)]
    [SkipLocalsInit]
    public cudaError_t Apply(Launch* launch, byte* arguments, bool isBlockOpen)
    {
        // Its fields are not those of the copies, so it has a frame of its own.
        byte* frame = stackalloc byte[frameBytes];
        Bytes.Copy(ref *frame, ref *arguments, argumentBytes);
        if (!Step.TryReadFields(fields, launch, frame)) return 0;

        dim3 usual = launch->Grid;
        int* grid = &launch->Grid.x, block = &launch->Block.x;
        for (int axis = 0; axis < axes.Length; axis++)
        {
            long blocks = axes[axis]?.Evaluate(frame, &launch->Grid) ?? grid[axis];
            if (blocks <= (axis == 0 ? int.MaxValue : Geometry.MostRows))
            {
                grid[axis] = (int)Math.Max(1, blocks);
                continue;
            }
            if (axis == 0 || !isBlockOpen || block[0] % 2 != 0 || axis == 2 && 2 * block[2] > Geometry.MostLayers)
                return Refuse(launch, blocks, axis);
            // A block of another shape needs fewer along this axis, so all start again.
            (block[0], block[axis], launch->Grid) = (block[0] / 2, 2 * block[axis], usual);
            axis = -1;
        }
        return 0;
    }

    static cudaError_t Refuse(Launch* launch, long blocks, int axis) => launch->Refuse(
        $"a grid cannot have the {blocks} blocks along {"xyz"[axis]} that this kernel's elements need:" +
        " use a grid-stride loop");
}
