using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>With this, .NET's own code runs the concurrent queue and stack.</summary>
[SubstituteFor("System.Threading.SpinWait")]
internal static class Waiting
{
    public static int get_Count(ref SpinWait spin) => Count(ref spin);

    public static bool get_NextSpinWillYield(ref SpinWait spin) => true;

    public static void SpinOnce(ref SpinWait spin) => ForOtherThread(Count(ref spin)++);

    public static void SpinOnce(ref SpinWait spin, int sleep1Threshold)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(sleep1Threshold, -1);
        SpinOnce(ref spin);
    }

    /// <summary>Each wait is longer than the last.</summary>
    [IntrinsicFunction("hyb::wait_for_other_thread")]
    public static void ForOtherThread(int earlierWaits) => Thread.Yield();

    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_count")]
    static extern ref int Count(ref SpinWait spin);
}
