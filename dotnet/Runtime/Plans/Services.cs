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
    public IntPtr Stop, EarlierStop;
    public IntPtr Reserve;
    public long ReserveBytes;

    /// <summary>One for each thread that the GPU can hold.</summary>
    public static uint FreeListsFor(Launch* launch, Gpu gpu) =>
        (uint)Math.Min(gpu.Limits.ResidentThreads, launch->WorkspaceBytes / 64) / 2 * 2;

    /// <summary>The most scratch memory that a plan may take, if the user has limited the arena.</summary>
    public static long? ScratchLimit(Launch* launch) =>
        (launch->Flags & Launch.HasReserve) != 0 ? null : launch->WorkspaceBytes - HeaderBytes;

    public static long BytesToClear(uint freeLists) => HeaderBytes + freeLists * sizeof(IntPtr);

    /// <summary>Fills in all that does not concern the workspace.</summary>
    [MethodImpl(Call.Inline)]
    public void Describe(Launch* launch, KernelCopy copy)
    {
        Fault = launch->Fault;
        (Log, LogBytes) = (launch->Log, launch->LogBytes);
        (StackBytes, SharedBytes, Traits) = (launch->StackBytes, launch->SharedBytes, copy.Entry.Traits);
    }

    [MethodImpl(Call.Inline)]
    public void UseWorkspace(Launch* launch, uint freeLists)
    {
        (Workspace, WorkspaceBytes, FreeLists) = (launch->Workspace, launch->WorkspaceBytes, freeLists);
        (Reserve, ReserveBytes) = (launch->Reserve, launch->ReserveBytes);
    }

    /// <summary>
    /// For a kernel that is launched alone. Rents its workspace, and queues the clearing of its buffers.
    /// </summary>
    [MethodImpl(Call.Hot)]
    public cudaError_t Prepare(Launch* launch, KernelCopy copy, Pack memory)
    {
        Describe(launch, copy);
        cudaError_t error = 0;
        if (copy.Has(Traits.Allocates | Traits.SyncsGrid | Traits.MergesParts)
            || copy.Entry.Geometry == GeometryKind.Fork)
        {
            Gpu gpu = memory.Gpu!;
            launch->RentWorkspace(memory, copy.Has(Traits.Allocates));
            // Threads hand their memory on only if the GPU may not hold them all at once.
            bool takeTurns = copy.Has(Traits.Allocates) && Geometry.Volume(launch->Grid) > gpu.Limits.Multiprocessors;
            UseWorkspace(launch, takeTurns ? FreeListsFor(launch, gpu) : 0);
            error = Driver.cuMemsetD8Async(Workspace, 0, BytesToClear(FreeLists), launch->Stream);
        }
        return Log != 0 && error == 0 ? Driver.cuMemsetD8Async(Log, 0, Host.Log.HeaderBytes, launch->Stream) : error;
    }
}

internal enum StopReason { None, Fault, Decision }

/// <summary>The part of <c>hyb::workspace_header</c> in which a plan's steps say why the rest are not to run.</summary>
[StructLayout(LayoutKind.Sequential)]
internal readonly struct Stops
{
    public const int Offset = 16;

    readonly StopReason even, odd;
    /// <summary>How many decisions have stayed in their loops.</summary>
    public readonly int Passed;

    public StopReason Reason => even != StopReason.None ? even : odd;
}
