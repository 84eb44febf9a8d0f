namespace Hybridizer.Nvrtc;

/// <summary>The exit codes, which src/toolchain/nvrtc.rs reads.</summary>
enum Outcome
{
    /// <summary>The output is a sentence that says why.</summary>
    Failed = 1,
    /// <summary>The output is NVRTC's errors, in MSBuild's form.</summary>
    BadCode = 2,
    /// <summary>Likewise, but they are about one of the author's headers, which nvcc may accept.</summary>
    BadHeader = 3,
    /// <summary>There is no NVRTC. The output says what to install.</summary>
    Unavailable = 4,
    /// <summary>NVRTC has to be downloaded, and the caller wants to know that first.</summary>
    NeedsDownload = 5,
}

sealed class Failure(Outcome outcome, string message) : Exception(message)
{
    public Outcome Outcome => outcome;
}
