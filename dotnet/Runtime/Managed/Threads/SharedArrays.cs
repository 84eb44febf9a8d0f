using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Gives the threads of a block the same array for the same allocation in the source. A stack trace tells the method. If that
/// has several allocations or may hand one out, those of one type and size are told apart by the order in which a thread comes
/// to them.
/// </summary>
internal static class SharedArrays
{
    /// <summary>A GPU's shared memory does not start zeroed. These bytes are a NaN in a float and in a double.</summary>
    static ReadOnlySpan<byte> Poison => [0xA5, 0xA5, 0xFD, 0x7F];

    public readonly record struct Request(MethodBase? Method, int Depth, Type Element, int Count);

    public static T[] Allocate<T>(int count) where T : struct
    {
        if (GpuThread.Current is not { } thread) return new T[count];
        var (method, depth, _) = Caller.Find();
        var request = new Request(method, depth, typeof(T), count);
        int occurrence = method != null && MethodCode.Of(method).HasOneSharedRegion
            ? 0
            : CollectionsMarshal.GetValueRefOrAddDefault(thread.Requests ??= [], request, out _)++;
        return (T[])(CollectionsMarshal.GetValueRefOrAddDefault(thread.Block.Shared ??= [], (request, occurrence), out _)
            ??= Poisoned<T>(count));
    }

    static T[] Poisoned<T>(int count) where T : struct
    {
        var array = new T[count];
        if (RuntimeHelpers.IsReferenceOrContainsReferences<T>()) return array;
        Span<byte> bytes = MemoryMarshal.AsBytes(array.AsSpan());
        for (int i = 0; i < bytes.Length; i++) bytes[i] = Poison[i % Poison.Length];
        return array;
    }
}
