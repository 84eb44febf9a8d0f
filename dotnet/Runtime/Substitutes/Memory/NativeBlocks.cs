using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>Native memory comes from the arena, which takes it back once nothing leads to it. Its size lies just before it.</summary>
[SubstituteFor("System.Runtime.InteropServices.NativeMemory")]
[SubstituteFor("System.Runtime.InteropServices.Marshal")]
internal static unsafe class NativeBlocks
{
    const int UsualAlignment = 16;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static void* AlignedAlloc(nuint byteCount, nuint alignment)
    {
        if (alignment == 0 || (alignment & (alignment - 1)) != 0)
            throw new ArgumentException("The alignment must be a power of two.", nameof(alignment));
        nuint words = byteCount / sizeof(ulong) + alignment / sizeof(ulong) + 2;
        if (words > int.MaxValue) throw new OutOfMemoryException();
        ulong* block = AlignUp((ulong*)Unsafe.AsPointer(ref MemoryMarshal.GetArrayDataReference(new ulong[words])) + 1, alignment);
        block[-1] = byteCount;
        return block;
    }

    // Arithmetic on the address as a number would hide from the compiler what the result points into.
    [IntrinsicFunction("hyb::align_up")]
    static ulong* AlignUp(ulong* address, ulong alignment) => (ulong*)(((ulong)address + alignment - 1) & (0 - alignment));

    public static void* AlignedRealloc(void* block, nuint byteCount, nuint alignment)
    {
        void* moved = AlignedAlloc(byteCount, alignment);
        if (block != null) NativeMemory.Copy(block, moved, Math.Min(byteCount, (nuint)((ulong*)block)[-1]));
        return moved;
    }

    public static void* Alloc(nuint byteCount) => AlignedAlloc(byteCount, UsualAlignment);

    public static void* AllocZeroed(nuint elementCount, nuint elementSize) => NativeMemory.Alloc(elementCount, elementSize);

    public static void* Realloc(void* block, nuint byteCount) => AlignedRealloc(block, byteCount, UsualAlignment);

    public static void Free(void* _) { }

    public static void AlignedFree(void* _) { }

    public static IntPtr AllocHGlobal(int byteCount) => AllocHGlobal((nint)byteCount);

    public static IntPtr AllocHGlobal(IntPtr byteCount) => (IntPtr)Alloc((nuint)byteCount);

    public static void FreeHGlobal(IntPtr _) { }
}
