using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary><c>hyb::services</c>: the first parameter of a kernel that faults, allocates, prints or recurses.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct Services
{
    /// <summary>No less than <c>hyb::workspace_header</c> has. The arena's free lists follow that.</summary>
    const int HeaderBytes = 40960;

    public Fault* Fault;
    public IntPtr Workspace, Log;
    public long WorkspaceBytes, LogBytes;
    public int StackBytes, SharedBytes;
    public uint FreeLists;
    public Traits Traits;
    fixed long spare[4];

    /// <summary>Fills in the services of a kernel that is launched alone, and queues the clearing of its buffers.</summary>
    [MethodImpl(Call.Hot)]
    public cudaError_t Prepare(Launch* launch, KernelCopy copy, DeviceFunction function)
    {
        Fault = launch->Fault;
        (StackBytes, SharedBytes, Traits) = (launch->StackBytes, launch->SharedBytes, copy.Entry.Traits);
        cudaError_t error = 0;
        if (copy.Has(Traits.Allocates | Traits.SyncsGrid) || copy.Entry.Geometry == GeometryKind.Fork)
        {
            (Workspace, WorkspaceBytes) = (launch->Workspace, launch->WorkspaceBytes);
            // Threads hand on their memory only if there are more than the GPU holds at once.
            if (copy.Has(Traits.Allocates) && Geometry.Volume(launch->Grid) > function.Multiprocessors)
                FreeLists = (uint)Math.Min(function.ResidentThreads, WorkspaceBytes / 64) / 2 * 2;
            error = Driver.cuMemsetD8Async(Workspace, 0, HeaderBytes + FreeLists * sizeof(IntPtr), launch->Stream);
        }
        if (copy.Has(Traits.Prints) && error == 0)
        {
            (Log, LogBytes) = (launch->Log, launch->LogBytes);
            error = Driver.cuMemsetD8Async(Log, 0, Host.Log.HeaderBytes, launch->Stream);
        }
        return error;
    }
}
