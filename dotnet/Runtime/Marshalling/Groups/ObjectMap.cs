using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics.X86;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// An integer for each of very many objects, zero at first. It is laid out like the heap and indexed by address, so
/// objects that lie side by side cost no cache miss here. A hash table costs one for each, and is ten times slower.
/// </summary>
/// <remarks>
/// The collector may move an object at any time, and its slot stays behind. So a user checks what a slot tells it, and
/// at the end looks at <see cref="MayBeStale"/>. If that keeps happening, it opens the map by hash instead.
/// </remarks>
internal sealed unsafe class ObjectMap
{
    /// <summary>
    /// How often to try addresses. Objects rarely move again once two collections have promoted them.
    /// </summary>
    public const int AttemptsByAddress = 2;

    // No two objects start in the same 16 bytes.
    const int SlotBits = 4, PageBits = 10, RegionBits = 22;
    const int SlotsInPage = 1 << PageBits - SlotBits, PagesInRegion = 1 << RegionBits - PageBits, CachedRegions = 1024;
    const nint RegionMask = (1 << RegionBits) - 1;

    struct Region
    {
        public nint LastAddress;
        public int** Pages;
    }

    readonly Region[] cacheStorage = GC.AllocateArray<Region>(CachedRegions, pinned: true);
    readonly Region* cache;
    readonly Dictionary<nint, IntPtr> regions = [];
    readonly List<Block> blocks = [];
    byte* free, end;
    Dictionary<object, int>? byHash;
    int collections;

    public ObjectMap() => cache = (Region*)Unsafe.AsPointer(ref cacheStorage[0]);

    public bool MayBeStale => byHash == null && GC.CollectionCount(0) != collections;

    /// <param name="attempt">How many times the same work has gone stale.</param>
    public void Open(int attempt)
    {
        if (attempt >= AttemptsByAddress) byHash = new(ReferenceEqualityComparer.Instance);
        collections = GC.CollectionCount(0);
    }

    public void Close()
    {
        foreach (nint last in regions.Keys) Cached(last) = default;
        regions.Clear();
        foreach (Block block in blocks) block.Return();
        blocks.Clear();
        free = end = null;
        byHash = null;
    }

    /// <summary>Valid until the next call.</summary>
    [MethodImpl(Call.Inline)]
    public ref int SlotOf(object value)
    {
        nint address = Bytes.AddressOf(value);
        ref Region region = ref Cached(address);
        if (region.LastAddress == (address | RegionMask))
        {
            int* page = PageOf(region, address);
            if (page != null) return ref SlotIn(page, address);
        }
        return ref AddSlot(value, address);
    }

    /// <summary>
    /// Fetches objects and their slots into the cache, if they lie far apart. The loops that use them are too long for
    /// the processor to overlap many misses by itself.
    /// </summary>
    [MethodImpl(Call.Hot)]
    public void Prefetch(ReadOnlySpan<object?> values)
    {
        // An object that moves meanwhile only makes its prefetch useless.
        ref nint first = ref Unsafe.As<object?, nint>(ref MemoryMarshal.GetReference(values));
        var addresses = MemoryMarshal.CreateReadOnlySpan(ref first, values.Length);
        nint middle = addresses[values.Length / 2];
        nint spread = Math.Abs(addresses[^1] - middle) + Math.Abs(middle - first);
        if (!Sse.IsSupported || spread < 256 * values.Length) return;
        foreach (nint address in addresses)
        {
            Sse.Prefetch0((void*)address);
            ref Region region = ref Cached(address);
            if (region.Pages != null) Sse.Prefetch0(PageOf(region, address) + (address >> SlotBits & SlotsInPage - 1));
        }
    }

    [MethodImpl(Call.Hot | MethodImplOptions.NoInlining)]
    ref int AddSlot(object value, nint address)
    {
        if (byHash != null) return ref CollectionsMarshal.GetValueRefOrAddDefault(byHash, value, out _);
        ref Region region = ref Cached(address);
        nint last = address | RegionMask;
        if (region.LastAddress != last)
        {
            if (!regions.TryGetValue(last, out IntPtr pages))
                regions[last] = pages = (IntPtr)Zeroed(PagesInRegion * sizeof(int*));
            region = new Region { LastAddress = last, Pages = (int**)pages };
        }
        ref int* page = ref PageOf(region, address);
        if (page == null) page = (int*)Zeroed(SlotsInPage * sizeof(int));
        return ref SlotIn(page, address);
    }

    [MethodImpl(Call.Inline)]
    ref Region Cached(nint address) => ref cache[address >> RegionBits & CachedRegions - 1];

    [MethodImpl(Call.Inline)]
    static ref int* PageOf(in Region region, nint address) => ref region.Pages[address >> PageBits & PagesInRegion - 1];

    [MethodImpl(Call.Inline)]
    static ref int SlotIn(int* page, nint address) => ref page[address >> SlotBits & SlotsInPage - 1];

    [MethodImpl(Call.Inline)]
    byte* Zeroed(int bytes)
    {
        if (end - free < bytes) AddBlock();
        byte* start = free;
        free += bytes;
        new Span<byte>(start, bytes).Clear();
        return start;
    }

    void AddBlock()
    {
        Block block = HostPool.Shared.Rent(blocks.Count == 0 ? 256 << 10 : 4 << 20);
        blocks.Add(block);
        free = block.Host;
        end = free + block.Bytes;
    }
}
