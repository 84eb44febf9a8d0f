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

    const int RoomBytes = 16 << 10;

    /// <summary>Where one thread takes its new pages from.</summary>
    public struct Room
    {
        public byte* Free, End;
    }

    struct Region
    {
        public nint LastAddress;
        public fixed long Pages[PagesInRegion];
    }

    static readonly Region* NoRegion = (Region*)NativeMemory.AllocZeroed((nuint)sizeof(Region));

    readonly IntPtr[] cacheStorage = GC.AllocateArray<IntPtr>(CachedRegions, pinned: true);
    readonly Region** cache;
    // The lock on this also guards the blocks.
    readonly Dictionary<nint, IntPtr> regions = [];
    readonly List<Block> blocks = [];
    Room lastBlock, ownRoom;
    Dictionary<object, int>? byHash;
    int collections;

    public ObjectMap()
    {
        Array.Fill(cacheStorage, (IntPtr)NoRegion);
        cache = (Region**)Unsafe.AsPointer(ref cacheStorage[0]);
    }

    /// <summary>Whether several threads can use it at once, each with its own <see cref="Room"/>.</summary>
    public bool CanBeShared => byHash == null;

    public bool MayBeStale => byHash == null && GC.CollectionCount(0) != collections;

    /// <param name="attempt">How many times the same work has gone stale.</param>
    public void Open(int attempt)
    {
        if (attempt >= AttemptsByAddress) byHash = new(ReferenceEqualityComparer.Instance);
        collections = GC.CollectionCount(0);
    }

    public void Close()
    {
        foreach (nint last in regions.Keys) Cached(last) = NoRegion;
        regions.Clear();
        foreach (Block block in blocks) block.Return();
        blocks.Clear();
        (lastBlock, ownRoom, byHash) = (default, default, null);
    }

    /// <summary>Valid until the next call.</summary>
    [MethodImpl(Call.Inline)]
    public ref int SlotOf(object value) => ref SlotOf(value, ref ownRoom);

    [MethodImpl(Call.Inline)]
    public ref int SlotOf(object value, ref Room room)
    {
        nint address = Bytes.AddressOf(value);
        Region* region = Cached(address);
        if (region->LastAddress == (address | RegionMask))
        {
            var page = (int*)PageOf(region, address);
            if (page != null) return ref SlotIn(page, address);
        }
        return ref AddSlot(value, address, ref room);
    }

    /// <summary>Reads a slot, on any thread. It needs <see cref="CanBeShared"/>.</summary>
    [MethodImpl(Call.Inline)]
    public int Peek(object value)
    {
        nint address = Bytes.AddressOf(value);
        var page = (int*)PageOf(RegionOf(address), address);
        return page == null ? 0 : SlotIn(page, address);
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
        if (spread < 256 * values.Length) return;
        foreach (nint address in addresses) Prefetch(address);
    }

    /// <summary>Takes what a reference held at some time, or 0.</summary>
    [MethodImpl(Call.Inline)]
    public void Prefetch(nint address)
    {
        if (!Sse.IsSupported) return;
        Sse.Prefetch0((void*)address);
        Sse.Prefetch0((int*)PageOf(Cached(address), address) + (address >> SlotBits & SlotsInPage - 1));
    }

    [MethodImpl(Call.Hot | MethodImplOptions.NoInlining)]
    ref int AddSlot(object value, nint address, ref Room room)
    {
        if (byHash != null) return ref CollectionsMarshal.GetValueRefOrAddDefault(byHash, value, out _);
        ref long page = ref PageOf(RegionOf(address), address);
        if (page == 0)
        {
            if (room.Free == room.End)
            {
                lock (regions) room.Free = Take(RoomBytes);
                room.End = room.Free + RoomBytes;
                NativeMemory.Clear(room.Free, RoomBytes);
            }
            if (Interlocked.CompareExchange(ref page, (long)room.Free, 0) == 0) room.Free += SlotsInPage * sizeof(int);
        }
        return ref SlotIn((int*)page, address);
    }

    [MethodImpl(Call.Inline)]
    Region* RegionOf(nint address)
    {
        Region* region = Cached(address);
        return region->LastAddress == (address | RegionMask) ? region : FindRegion(address | RegionMask);
    }

    Region* FindRegion(nint last)
    {
        lock (regions)
        {
            if (!regions.TryGetValue(last, out IntPtr region))
            {
                regions[last] = region = (IntPtr)Take(sizeof(Region));
                NativeMemory.Clear((void*)region, (nuint)sizeof(Region));
                ((Region*)region)->LastAddress = last;
            }
            // Other threads read the cache with no lock.
            Volatile.Write(ref cacheStorage[last >> RegionBits & CachedRegions - 1], region);
            return (Region*)region;
        }
    }

    [MethodImpl(Call.Inline)]
    ref Region* Cached(nint address) => ref cache[address >> RegionBits & CachedRegions - 1];

    [MethodImpl(Call.Inline)]
    static ref long PageOf(Region* region, nint address) => ref region->Pages[address >> PageBits & PagesInRegion - 1];

    [MethodImpl(Call.Inline)]
    static ref int SlotIn(int* page, nint address) => ref page[address >> SlotBits & SlotsInPage - 1];

    byte* Take(int bytes)
    {
        if (lastBlock.End - lastBlock.Free < bytes)
        {
            blocks.Add(HostPool.Shared.Rent(blocks.Count == 0 ? 256 << 10 : 4 << 20));
            lastBlock = new Room { Free = blocks[^1].Host, End = blocks[^1].Host + blocks[^1].Bytes };
        }
        byte* start = lastBlock.Free;
        lastBlock.Free += Bytes.Align(bytes, 256);
        return start;
    }
}
