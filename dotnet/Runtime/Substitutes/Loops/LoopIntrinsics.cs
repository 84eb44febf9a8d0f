namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>What only the compiler can do for a parallel loop, or tell about it. See <c>src/intrinsics/loops.rs</c>.</summary>
internal static class LoopIntrinsics
{
    public static bool IsForGpu => throw OnlyInKernels();

    /// <summary>Whether the loop would run on the thread that meets it, as one inside another does.</summary>
    public static bool StaysOnOneThread => throw OnlyInKernels();

    /// <summary>Whether the kernel's loops synchronise, and so could tell how many iterations run at once.</summary>
    public static bool CanCountThreads => throw OnlyInKernels();

    /// <summary>Whether the compiler has made a reduction of the <see cref="ForOneTask"/> that comes next if this is true.</summary>
    public static bool SpreadsOneTask => throw OnlyInKernels();

    /// <summary>Whether a handler in the kernel may catch what this code throws.</summary>
    public static bool IsUnderHandler => throw OnlyInKernels();

    /// <summary>Has the host get <paramref name="inner"/> if nothing catches <paramref name="thrown"/>.</summary>
    public static void ShowHost(Exception thrown, Exception inner) => throw OnlyInKernels();

    public static void For<TIndex>(TIndex from, TIndex to, Action<TIndex> body) => throw OnlyInKernels();

    /// <summary>A loop whose iterations all update one thread-local value.</summary>
    public static void ForOneTask<TIndex>(TIndex from, TIndex to, Action<TIndex> body) => throw OnlyInKernels();

    public static bool UsesLoopState<TDelegate>(TDelegate body) => throw OnlyInKernels();

    public static bool HasEffects<TDelegate>(TDelegate action) => throw OnlyInKernels();

    /// <summary>Whether it may loop, allocate or make a virtual call.</summary>
    public static bool IsHeavy<TDelegate>(TDelegate action) => throw OnlyInKernels();

    /// <summary>Of an array, or of the arrays in a struct.</summary>
    public static long BytesOfArrays<T>(T value) => throw OnlyInKernels();

    /// <summary>Sees other threads' stores, but orders nothing, which makes it far cheaper than a volatile read.</summary>
    [IntrinsicFunction("hyb::peek")]
    public static long Peek(ref long location) => throw OnlyInKernels();

    [IntrinsicFunction("hyb::atomic_min")]
    public static long Lower(ref long location, long value) => throw OnlyInKernels();

    static NotSupportedException OnlyInKernels() => new("Only a kernel can use this.");
}
