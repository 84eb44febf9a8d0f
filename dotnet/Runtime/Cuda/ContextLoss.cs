namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Remembers the fault that ended CUDA's context. From then on the driver fails every call with the same code, which
/// alone would blame calls that did nothing wrong.
/// </summary>
internal static class ContextLoss
{
    static string? cause;

    /// <summary>The name of the last kernel that no call waited for. Its fault shows only in some later call.</summary>
    public static string? LastQueued { private get; set; }

    /// <summary>The codes that cuda.h says leave the process unable to use CUDA.</summary>
    public static bool IsFatal(cudaError_t error) => error
        is cudaError_t.cudaErrorIllegalAddress or cudaError_t.cudaErrorLaunchTimeout or cudaError_t.cudaErrorAssert
        or (>= cudaError_t.cudaErrorHardwareStackError and <= cudaError_t.cudaErrorLaunchFailure)
        or cudaError_t.cudaErrorTensorMemoryLeak or cudaError_t.cudaErrorECCUncorrectable
        or cudaError_t.cudaErrorNvlinkUncorrectable or cudaError_t.cudaErrorContained
        or cudaError_t.cudaErrorMpsClientTerminated or cudaError_t.cudaErrorExternalDevice;

    /// <summary>The sentences for a call that fails after the loss, or null if there has been none.</summary>
    public static string? Explanation => Volatile.Read(ref cause);

    /// <summary>Takes note of the failure of an action, such as "finish Add", if it is the first fatal one.</summary>
    public static void Note(cudaError_t error, string action)
    {
        if (!IsFatal(error)) return;
        Interlocked.CompareExchange(ref cause,
            $" The CUDA context was lost, in an attempt to {action}: {cuda.GetErrorString(error)} ({error})." +
            Advice(error), null);
    }

    public static void Forget() => (cause, LastQueued) = (null, null);

    public static string Advice(cudaError_t error) =>
        " CUDA cannot be used again in this process."
        + (LastQueued is { } kernel ? $" The last kernel that was queued on a stream was {kernel}." : "")
        + error switch
        {
            cudaError_t.cudaErrorLaunchTimeout =>
                " A GPU that drives a display ends any kernel that runs for more than a few seconds. Each" +
                " Parallel.For is a kernel, and so is the code between two. Split the longest into several, or use a" +
                " GPU with no display. On Windows, the registry value TdrDelay sets the limit.",
            cudaError_t.cudaErrorHardwareStackError => " Recurse less deeply, or raise HybRunner.StackBytes.",
            cudaError_t.cudaErrorAssert => " Native code failed an assertion, and has printed where.",
            cudaError_t.cudaErrorIllegalAddress or cudaError_t.cudaErrorMisalignedAddress
                or cudaError_t.cudaErrorLaunchFailure =>
                " Compile without --unchecked to find the C# line of a bad index or a null reference. Pointers are" +
                " not checked, so look at those too.",
            _ => "",
        };
}
