using System;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// Inline PTX, for the CUDA flavor alone. The code is a constant string; operands are numbers or pointers, and each
/// gets
/// a register of its own type.
/// </summary>
public static class Ptx
{
    /// <summary>Runs code that leaves a result in <c>%0</c>. The operands follow from <c>%1</c>.</summary>
    public static TResult Eval<TResult>(string code) => throw NeedsGpu();

    public static TResult Eval<TResult, T1>(string code, T1 a) => throw NeedsGpu();

    public static TResult Eval<TResult, T1, T2>(string code, T1 a, T2 b) => throw NeedsGpu();

    public static TResult Eval<TResult, T1, T2, T3>(string code, T1 a, T2 b, T3 c) => throw NeedsGpu();

    public static TResult Eval<TResult, T1, T2, T3, T4>(string code, T1 a, T2 b, T3 c, T4 d) => throw NeedsGpu();

    /// <summary>Runs code for its effects. The operands start at <c>%0</c>.</summary>
    public static void Run(string code) => throw NeedsGpu();

    public static void Run<T1>(string code, T1 a) => throw NeedsGpu();

    public static void Run<T1, T2>(string code, T1 a, T2 b) => throw NeedsGpu();

    public static void Run<T1, T2, T3>(string code, T1 a, T2 b, T3 c) => throw NeedsGpu();

    public static void Run<T1, T2, T3, T4>(string code, T1 a, T2 b, T3 c, T4 d) => throw NeedsGpu();

    private static PlatformNotSupportedException NeedsGpu() =>
        new("Inline PTX runs only in a kernel of the CUDA flavor.");
}
