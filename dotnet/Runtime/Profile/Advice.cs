using static System.FormattableString;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Says what would speed a kernel up most, where copies or an idle device take most of its time.</summary>
internal static class Advice
{
    const double MinShareOfAllTime = 0.02;
    /// <summary>
    /// Less than this crosses in the time of a launch, or in the time that a first call spends in the JIT.
    /// </summary>
    const long MinBytes = 64 << 10, MinBytesOfOneCall = 8 << 20;
    /// <summary>Against a shorter kernel, the cost of its launch shows.</summary>
    const double ShortKernelSeconds = 20e-6, LongKernelSeconds = 200e-6;
    const int ManyCalls = 1000;

    public static string? For(ProfileRow row, double allSeconds)
    {
        if (row.Name == CallProfile.BetweenCalls)
            return row.Seconds > allSeconds / 2 && row.BytesToDevice + row.BytesToHost >= MinBytesOfOneCall
                ? "most of the time goes into copies between calls. Read kept and resident arrays less often."
                : null;
        if (row.Calls == 0 || row.Seconds < MinShareOfAllTime * allSeconds) return null;

        long later = row.Calls - 1;
        var (bytes, kernel, marshalling) = later == 0
            ? (row.BytesToDevice + row.BytesToHost, row.KernelSeconds, row.MarshallingSeconds)
            : (row.Later.Bytes / later, row.Later.KernelSeconds / later, row.Later.MarshallingSeconds / later);
        if (marshalling > kernel && bytes >= (later == 0 ? MinBytesOfOneCall : MinBytes))
            return Invariant($"{row.Name} spends {100 * marshalling / (kernel + marshalling):F0}% of its time moving") +
                $" {ProfileTable.FormatBytes(bytes)} in a call. " + (row.IsOnGpu
                    ? "Hold its arrays on the GPU with Keep, and prefer flat arrays to objects and rows."
                    : "Use flat arrays of numbers or structs, which the CPU flavor does not copy.");

        if (kernel >= LongKernelSeconds && row.NarrowSeconds > row.KernelSeconds / 2)
            return $"{row.Name} leaves most of the {(row.IsOnGpu ? "GPU" : "CPU")} idle: its slowest part uses" +
                Invariant($" {row.LongestNarrow.Threads:N0} of {row.DeviceThreads:N0} threads.") +
                " --report says how each loop runs.";
        return row.IsOnGpu && kernel < ShortKernelSeconds && row.Calls >= ManyCalls
            ? Invariant($"{row.Name} takes {kernel * 1e6:F1} us a call, so the GPU is mostly idle between launches.") +
                " Move the loop around the call into one Run."
            : null;
    }
}
