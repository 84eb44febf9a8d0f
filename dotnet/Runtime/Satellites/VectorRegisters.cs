using System.Runtime.CompilerServices;
using System.Runtime.Intrinsics;
using System.Runtime.Intrinsics.X86;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The JIT zeroes a struct such as <see cref="Launch"/> with an AVX register, and leaves its upper half marked as in
/// use. Intel processors then stall on SSE code, which is what satellites and the driver have. The JIT clears the marks
/// before a <c>DllImport</c>, but not before a call through a function pointer.
/// </summary>
internal static class VectorRegisters
{
    /// <summary>Runs <c>vzeroupper</c>.</summary>
    [MethodImpl(Call.Inline)]
    public static void ClearUpperHalves()
    {
        if (Avx.IsSupported) UseWholeRegister(out _);
    }

    // The instruction has no intrinsic, but ends each method that has a 256-bit value. The result keeps that value alive.
    [MethodImpl(Call.Hot | MethodImplOptions.NoInlining)]
    static void UseWholeRegister(out Vector256<byte> ones) => ones = Vector256<byte>.AllBitsSet;
}
