using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Reads the memory in which a call that has ended may have left results. A copy from a GPU costs as much for one
/// object as for a thousand, so it fetches windows that double in size, and fills arrays last, neighbours together.
/// </summary>
internal sealed unsafe class KernelMemory
{
    const long PageBytes = 16 << 10, MaxWindowBytes = 16 << 20;
    /// <summary>A smaller array is read through a window.</summary>
    const long MinStagedBytes = 1024;
    /// <summary>Copying this much that no one needs costs less than another copy.</summary>
    const long MaxGapBytes = 128 << 10;

    readonly record struct Range(IntPtr Start, long Bytes) : IComparable<Range>
    {
        public IntPtr End => Start + (nint)Bytes;

        public bool Holds(IntPtr address, long bytes) => (ulong)(address - Start) < (ulong)Bytes && bytes <= End - address;

        public int CompareTo(Range other) => Start.CompareTo(other.Start);
    }

    /// <summary>A range that the host can read, that many bytes from where the kernel has it.</summary>
    readonly record struct Window(Range Range, nint ToHost);

    readonly Gpu? gpu;
    readonly List<Range> regions = [];
    /// <summary>By the start of each page, counted from that of its region.</summary>
    readonly Dictionary<IntPtr, Window> windows = [];
    readonly List<Block> buffers = [];
    readonly List<Transfer> pending = [];
    /// <summary>By megabyte. Neighbours in an array were made by different threads, and so may lie in different windows.</summary>
    readonly Window[] recent = new Window[64];
    Window last;
    long windowBytes = PageBytes;

    public KernelMemory(Gpu? gpu, IEnumerable<(IntPtr Start, long Bytes)> regions)
    {
        this.gpu = gpu;
        foreach (var (start, bytes) in regions) this.regions.Add(new Range(start, bytes));
        this.regions.Sort();
    }

    /// <summary>The host's view of some bytes, until <see cref="Release"/>. Null if they are not the call's.</summary>
    [MethodImpl(Call.Inline)]
    public byte* Read(IntPtr address, long bytes) =>
        last.Range.Holds(address, bytes) || Open(address, bytes) ? (byte*)(address + last.ToHost) : null;

    /// <summary>Fills an array without references, by the next <see cref="FinishCopies"/>.</summary>
    [MethodImpl(Call.Hot)]
    public bool TryCopy(IntPtr address, long bytes, Array array)
    {
        if (gpu != null && bytes >= MinStagedBytes && !last.Range.Holds(address, bytes))
        {
            pending.Add(new Transfer(array, 0, address, bytes));
            return RegionOf(address, bytes) != null;
        }
        byte* from = Read(address, bytes);
        if (from != null) Bytes.Copy(ref Bytes.OfArray(array), ref *from, bytes);
        return from != null;
    }

    public void FinishCopies()
    {
        if (pending.Count == 0) return;
        pending.Sort(static (a, b) => a.Device.CompareTo(b.Device));
        for (int i = 1; i < pending.Count; i++)
        {
            var (before, next) = (pending[i - 1], pending[i]);
            long distance = next.Device - before.Device;
            if (distance - before.Bytes is >= 0 and <= MaxGapBytes && RegionOf(before.Device, distance + next.Bytes) != null)
                pending[i] = next with { FollowsLast = true };
        }
        gpu!.Stager.Download(pending);
        pending.Clear();
    }

    public void Release()
    {
        foreach (Block buffer in buffers) buffer.Return();
    }

    Range? RegionOf(IntPtr address, long bytes)
    {
        int index = regions.BinarySearch(new Range(address, 0));
        if (index < 0) index = ~index - 1;
        return index >= 0 && regions[index].Holds(address, bytes) ? regions[index] : null;
    }

    [MethodImpl(Call.Hot)]
    bool Open(IntPtr address, long bytes)
    {
        ref Window known = ref recent[(address >>> 20) % recent.Length];
        if (known.Range.Holds(address, bytes)) last = known;
        else if (Find(address, bytes)) known = last;
        else return false;
        return true;
    }

    bool Find(IntPtr address, long bytes)
    {
        if (RegionOf(address, bytes) is not { } region) return false;
        long offset = address - region.Start;
        if (gpu == null) last = new Window(region, 0);
        else if (!windows.TryGetValue(region.Start + (nint)(offset & -PageBytes), out last) || !last.Range.Holds(address, bytes))
            last = Fetch(region, offset, offset + bytes);
        return true;
    }

    // A list may have been made from its end, so a window grows both ways, until it meets another.
    Window Fetch(Range region, long from, long to)
    {
        bool IsNew(long page) => !windows.ContainsKey(region.Start + (nint)page);

        long lowest = from & -windowBytes, highest = Math.Min(lowest + windowBytes, region.Bytes);
        (from, to) = (from & -PageBytes, Bytes.Align(to, PageBytes));
        while (from > lowest && IsNew(from - PageBytes)) from -= PageBytes;
        while (to < highest && IsNew(to)) to += PageBytes;
        to = Math.Min(to, region.Bytes);
        if (region.Bytes > PageBytes) windowBytes = Math.Min(2 * windowBytes, MaxWindowBytes);

        var range = new Range(region.Start + (nint)from, to - from);
        Block buffer = HostPool.Shared.Rent(range.Bytes);
        buffers.Add(buffer);
        gpu!.Stager.Download(ref *buffer.Host, range.Start, range.Bytes);
        var window = new Window(range, (nint)buffer.Host - range.Start);
        for (long page = from; page < to; page += PageBytes) windows[region.Start + (nint)page] = window;
        return window;
    }
}
