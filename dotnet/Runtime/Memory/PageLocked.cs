using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The host memory that the application has page-locked, which the GPU can copy with no staging.</summary>
internal static unsafe class PageLocked
{
    static readonly List<(IntPtr Start, long Bytes, int Device)> ranges = [];
    static readonly ConditionalWeakTable<Array, Registration> arrays = [];

    public static void Add(IntPtr start, long bytes, int device)
    {
        lock (ranges) ranges.Add((start, bytes, device));
    }

    public static void Remove(IntPtr start)
    {
        lock (ranges) ranges.RemoveAll(range => range.Start == start);
    }

    public static void RemoveAll(int device)
    {
        lock (ranges) ranges.RemoveAll(range => range.Device == device);
    }

    /// <summary>The locked bytes from an address on, or -1 if it is not locked.</summary>
    public static long BytesFrom(IntPtr address)
    {
        lock (ranges)
            foreach (var (start, bytes, _) in ranges)
                if ((ulong)(address - start) < (ulong)bytes) return start + bytes - address;
        return -1;
    }

    public static T[] NewArray<T>(int length) where T : unmanaged
    {
        T[] array = GC.AllocateArray<T>(length, pinned: true);
        if (length == 0 || Gpu.TryGet(cuda.CurrentDevice, out Gpu? gpu) != 0) return array;

        const uint portable = 1;
        var start = (IntPtr)Unsafe.AsPointer(ref array[0]);
        long bytes = (long)length * sizeof(T);
        using var scope = gpu!.Enter();
        if (Driver.cuMemHostRegister_v2(start, bytes, portable) != 0) return array;
        Add(start, bytes, gpu.Ordinal);
        arrays.Add(array, new Registration(array, start, gpu));
        return array;
    }

    // It holds the array, so the collector cannot reuse the memory before it is unlocked.
    sealed class Registration(Array array, IntPtr start, Gpu gpu)
    {
        ~Registration()
        {
            if (gpu.IsLost) return;
            Remove(start);
            using var scope = gpu.Enter();
            using var mode = Driver.IgnoreCaptures();
            Driver.cuMemHostUnregister(start);
            GC.KeepAlive(array);
        }
    }
}
