using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// One copy of a resident array, listed by its addresses, so that any pointer into it leads back to the array.
/// </summary>
internal sealed class ResidentMemory
{
    // Ranges that overlap compare as equal, so a range of one byte finds the one that holds it.
    static readonly SortedSet<ResidentMemory> all =
        new(Comparer<ResidentMemory>.Create((a, b) => a.end <= b.start ? -1 : b.end <= a.start ? 1 : 0));
    static readonly ResidentMemory probe = new();
    static volatile bool hasEntries;
    /// <summary>How many host copies start at the addresses with each hash.</summary>
    static readonly int[] hostStarts = new int[1 << 12];

    IntPtr start, end;
    WeakReference<ResidentArray> owner = null!;
    /// <summary>Null for a host copy.</summary>
    Gpu? gpu;

    /// <summary>A place in a resident array. <paramref name="Gpu"/> is null if it is in the host copy.</summary>
    public readonly record struct Position(ResidentArray Array, long Offset, Gpu? Gpu);

    public static ResidentMemory Add(ResidentArray array, IntPtr start, Gpu? gpu)
    {
        var memory = new ResidentMemory
        {
            start = start,
            end = start + (nint)Math.Max(array.Size, 1),
            owner = new WeakReference<ResidentArray>(array),
            gpu = gpu,
        };
        lock (all)
            if (all.Add(memory) && gpu == null) HostStartsLike(start)++;
        hasEntries = true;
        return memory;
    }

    public void Remove()
    {
        lock (all)
            if (all.TryGetValue(this, out ResidentMemory? listed) && listed == this && all.Remove(this) && gpu == null)
                HostStartsLike(start)--;
    }

    public static void RemoveAll(Gpu gpu)
    {
        lock (all) all.RemoveWhere(memory => memory.gpu == gpu);
    }

    public static bool Any => hasEntries;

    /// <summary>False for nearly all addresses at which no host copy starts. It takes no lock.</summary>
    [MethodImpl(Call.Inline)]
    public static bool MayStartAt(IntPtr address) => hasEntries && HostStartsLike(address) != 0;

    [MethodImpl(Call.Inline)]
    static ref int HostStartsLike(IntPtr address) => ref hostStarts[(ulong)address * 0x9E3779B97F4A7C15 >> 64 - 12];

    public static Position? Find(IntPtr address)
    {
        if (!hasEntries) return null;
        lock (all)
        {
            (probe.start, probe.end) = (address, address + 1);
            return all.TryGetValue(probe, out ResidentMemory? found) && found.owner.TryGetTarget(out var array)
                ? new Position(array, address - found.start, found.gpu)
                : null;
        }
    }

    /// <summary>The arrays whose address on this GPU the application has been given.</summary>
    public static List<ResidentArray> ExposedOn(Gpu gpu)
    {
        var arrays = new List<ResidentArray>();
        lock (all)
            foreach (ResidentMemory memory in all)
                if (memory.gpu == gpu && memory.owner.TryGetTarget(out ResidentArray? array)) arrays.Add(array);
        return arrays;
    }
}
