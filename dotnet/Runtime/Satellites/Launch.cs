using System.Runtime.InteropServices;
using System.Text;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary><c>hyb::mirror</c>: memory that the kernel sees, and the host's copy of it.</summary>
[StructLayout(LayoutKind.Sequential)]
internal readonly record struct Mirror(IntPtr Address, long Bytes, IntPtr Host);

/// <summary><c>hyb::kept_memory</c>: memory of the satellite's that may hold results, and that we have to free.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct KeptMemory
{
    public KeptMemory* Next;
    public IntPtr Start;
    public long Bytes;
    public delegate* unmanaged<KeptMemory*, void> Free;
}

/// <summary><c>hyb::launch</c>, which docs/satellite.md describes.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct Launch
{
    public const uint Cooperative = 1, Query = 2, UnsharedRows = 8, HasMirrors = 16, EvenRows = 32, HasReserve = 64;
    public const uint GeneralOnly = 128, CanBeCancelled = 256, KeepsMemory = 512;
    /// <summary>The status of a plan that has left steps out, because it was cancelled.</summary>
    public const int Cancelled = -1;
    public const int WorkspaceHeaderBytes = 65536;

    [ThreadStatic] static byte[]? lastReason;

    public dim3 Grid, Block;
    public int SharedBytes, StackBytes;
    public uint Flags;
    public int BlocksPerSM;
    public IntPtr Stream, Error;
    public Fault* Fault;
    public IntPtr Workspace;
    public long WorkspaceBytes;
    public IntPtr Log;
    public long LogBytes;
    public Mirror* Mirrors;
    public long MirrorCount;
    public IntPtr Reserve;
    public long ReserveBytes;
    public int IsCancelled;
    public KeptMemory* Kept;

    /// <summary>Takes <see cref="WorkspaceBytes"/>, and for a kernel that allocates with no limit, a reserve.</summary>
    public void RentWorkspace(Pack memory, bool allocates)
    {
        IntPtr onlyOn = Stream == 0 || Capture.IsCapturing(Stream) ? 0 : Stream;
        Workspace = memory.RentForStream(WorkspaceBytes, onlyOn).Address;
        if (allocates && (Flags & HasReserve) != 0) Reserves.Lend(memory, onlyOn, ref this);
    }

    /// <summary>The host's copy of what a kernel finds at an address, or null.</summary>
    public readonly byte* HostCopyOf(IntPtr address)
    {
        for (long i = 0; (Flags & HasMirrors) != 0 && i < MirrorCount; i++)
            if ((ulong)(address - Mirrors[i].Address) < (ulong)Mirrors[i].Bytes)
                return (byte*)(Mirrors[i].Host + (address - Mirrors[i].Address));
        return null;
    }

    /// <summary>Gives the reason as a wrapper does: in text that lasts until this thread's next call.</summary>
    public cudaError_t Refuse(string reason, cudaError_t error = cudaError_t.cudaErrorInvalidConfiguration)
    {
        lastReason = GC.AllocateArray<byte>(Encoding.UTF8.GetByteCount(reason) + 1, pinned: true);
        Encoding.UTF8.GetBytes(reason, lastReason);
        Error = Marshal.UnsafeAddrOfPinnedArrayElement(lastReason, 0);
        return error;
    }

    public cudaError_t Fail(cudaError_t error) => Refuse($"{cuda.GetErrorString(error)} ({error})", error);

    public readonly CudaException Failure(CompiledKernel kernel, int code)
    {
        static string Describe(dim3 extent) => extent.x == 0 ? "automatic" : extent.ToString();

        var error = (cudaError_t)code;
        bool isOnGpu = kernel.Satellite.Flavor == HybridizerFlavor.CUDA;
        string advice = isOnGpu ? CudaException.Advice(error, $"run {kernel.Name}") : "";
        if (advice == "") advice = " Check the values given to SetDistrib and SetShared.";
        return new CudaException(error,
            $"Could not run {kernel.Name} (grid {Describe(Grid)}, block {Describe(Block)}, {SharedBytes} shared" +
            $" bytes): {Marshal.PtrToStringUTF8(Error)?.TrimEnd('.') ?? error.ToString()}.{advice}");
    }
}
