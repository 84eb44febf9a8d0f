using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

public sealed partial class HybRunner
{
    /// <summary>Null unless kernels run as .NET code. The runner then has no satellite.</summary>
    internal readonly ManagedRunner? ManagedCalls;

    HybRunner() => (ManagedCalls, satellite, typedKernels) = (new ManagedRunner(LastKernelDuration), null!, null!);

    /// <summary>
    /// Runs kernels as ordinary .NET code, with real thread indices, shared memory, barriers and warps. It needs no satellite,
    /// and a debugger can step through them.
    /// </summary>
    public static HybRunner Managed() => new();
}
