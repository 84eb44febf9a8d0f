using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Reads the memory in which a call that has ended may have left results. A copy from a GPU costs as much for one
/// object as for a thousand, so it fetches windows that double in size, and fills arrays last, neighbours together.
/// </summary>
internal sealed unsafe class KernelMemory
{
    const long PageBytes = 16 << 10, MaxWindowBytes = 16 << 20;
    /// <summary>A smaller array is read through a window, and a larger one is copied by itself.</summary>
    const long MinBatchedBytes = 512, MaxBatchedBytes = 1 << 20;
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

    readonly record struct Pending(Range Range, Array Array);

    readonly Gpu? gpu;
    readonly List<Range> regions = [];
    /// <summary>By the start of each page, counted from that of its region.</summary>
    readonly Dictionary<IntPtr, Window> windows = [];
    readonly List<Block> buffers = [];
    readonly List<Pending> pending = [];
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
        if (gpu != null && bytes >= MinBatchedBytes && !last.Range.Holds(address, bytes))
        {
            pending.Add(new Pending(new Range(address, bytes), array));
            return RegionOf(address, bytes) != null;
        }
        byte* from = Read(address, bytes);
        if (from != null) Bytes.Copy(ref Bytes.OfArray(array), ref *from, bytes);
        return from != null;
    }

    public void FinishCopies()
    {
        pending.Sort(static (a, b) => a.Range.CompareTo(b.Range));
        for (Span<Pending> rest = CollectionsMarshal.AsSpan(pending); !rest.IsEmpty;)
        {
            int count = CountNeighbours(rest);
            if (count > 1) CopyTogether(rest[..count]);
            else gpu!.Stager.Download(ref Bytes.OfArray(rest[0].Array), rest[0].Range.Start, rest[0].Range.Bytes);
            rest = rest[count..];
        }
        pending.Clear();
    }

    public void Release()
    {
        foreach (Block buffer in buffers) buffer.Return();
    }

    int CountNeighbours(Span<Pending> arrays)
    {
        Range first = arrays[0].Range, region = RegionOf(first.Start, first.Bytes)!.Value;
        int count = 1;
        for (; count < arrays.Length && first.Bytes <= MaxBatchedBytes; count++)
        {
            Range next = arrays[count].Range;
            if (next.Bytes > MaxBatchedBytes || next.Start - arrays[count - 1].Range.End is < 0 or > (nint)MaxGapBytes
                || next.End - first.Start > MaxWindowBytes || next.End > region.End)
                break;
        }
        return count;
    }

    void CopyTogether(Span<Pending> arrays)
    {
        IntPtr start = arrays[0].Range.Start;
        Block buffer = HostPool.Shared.Rent(arrays[^1].Range.End - start);
        try
        {
            gpu!.Stager.Download(ref *buffer.Host, start, arrays[^1].Range.End - start);
            foreach (var (range, array) in arrays)
                Bytes.Copy(ref Bytes.OfArray(array), ref buffer.Host[range.Start - start], range.Bytes);
        }
        finally
        {
            buffer.Return();
        }
    }

    Range? RegionOf(IntPtr address, long bytes)
    {
        int index = regions.BinarySearch(new Range(address, 0));
        if (index < 0) index = ~index - 1;
        return index >= 0 && regions[index].Holds(address, bytes) ? regions[index] : null;
    }

    bool Open(IntPtr address, long bytes)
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
