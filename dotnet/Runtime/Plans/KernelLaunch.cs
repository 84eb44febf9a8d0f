using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>All that the driver is told for one launch, but for the arguments.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct KernelLaunch
{
    public IntPtr Function;
    public dim3 Grid, Block;
    public int SharedBytes;
    public bool IsCooperative;
    /// <summary>A programmatic dependent launch, which is made while the kernel before it is still ending.</summary>
    public bool StartsEarly;
    public Services Services;

    public readonly long Threads => Geometry.Volume(Grid) * Geometry.Volume(Block);

    /// <summary>Loads a copy and settles its geometry, which it also leaves in <paramref name="launch"/>.</summary>
    [MethodImpl(Call.Hot)]
    public cudaError_t Prepare(Launch* launch, Gpu gpu, KernelCopy copy, byte* frame, out DeviceFunction function)
    {
        cudaError_t error = copy.TryLoad(gpu, out function);
        if (error != 0) return launch->Fail(error);
        if ((error = Geometry.Choose(launch, copy, function, frame)) != 0) return error;
        function.Allow(launch->SharedBytes);
        (Function, Grid, Block, SharedBytes) = (function.Handle, launch->Grid, launch->Block, launch->SharedBytes);
        if (copy.Entry.MergedRows > 1) Block.y /= copy.Entry.MergedRows;
        IsCooperative = Geometry.IsCooperative(launch, copy);
        bool needsStack = copy.Has(Traits.Recurses) && (launch->Flags & Launch.Query) == 0;
        return needsStack ? function.ReserveStack(ref *launch, copy.Entry.StackMargin) : 0;
    }

    /// <summary>Lists the address of each parameter, as the driver wants them.</summary>
    [MethodImpl(Call.Inline)]
    public static void PointAt(void** parameters, KernelLaunch* launch, KernelCopy copy, byte* arguments)
    {
        if (copy.Entry.TakesServices) *parameters++ = &launch->Services;
        foreach (int offset in copy.Parameters) *parameters++ = arguments + offset;
    }

    [MethodImpl(Call.Hot)]
    public readonly cudaError_t Queue(void** parameters, IntPtr stream)
    {
        if (StartsEarly)
        {
            var early = new LaunchAttribute(AttributeName.ProgrammaticSerialization, 1);
            var config = new LaunchConfig(Grid, Block, SharedBytes, stream, &early, 1);
            return cuLaunchKernelEx(config, Function, parameters, null);
        }
        if (IsCooperative)
            return cuLaunchCooperativeKernel(
                Function, Grid.x, Grid.y, Grid.z, Block.x, Block.y, Block.z, SharedBytes, stream, parameters);
        return cuLaunchKernel(
            Function, Grid.x, Grid.y, Grid.z, Block.x, Block.y, Block.z, SharedBytes, stream, parameters, null);
    }
}
