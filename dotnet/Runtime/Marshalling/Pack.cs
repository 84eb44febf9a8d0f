using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A value's place in a <see cref="Pack"/>: we write <see cref="Image"/>, and the kernel sees <see cref="Address"/>.
/// </summary>
internal readonly unsafe struct Place(IntPtr address, byte* image, int chunk)
{
    public readonly IntPtr Address = address;
    /// <summary>Null for memory outside the pack.</summary>
    public readonly byte* Image = image;
    /// <summary>
    /// The index of its chunk, or with no image, its distance in units of 256 bytes from its buffer's start.
    /// </summary>
    public readonly int Chunk = chunk;

    public Place At(long offset) => new(Address + (nint)offset, Image == null ? null : Image + offset, Chunk);
}

/// <summary>
/// The memory of one call. Small values are laid end to end in chunks, so that they cross in one copy each way.
/// On the CPU flavor a chunk is its own mirror, and nothing is copied.
/// </summary>
internal sealed unsafe class Pack
{
    // Locking pages takes far longer than staging them once, and the pool can keep only so many.
    const long MaxPageLockedBytes = 64 << 20;
    const long MinOwnBufferBytes = 8 << 20, MaxSlabBytes = 64 << 20, SlabAlign = 256;

    struct Chunk
    {
        public IntPtr Address;
        public byte* Host;
        /// <summary>Whether the mirror is pageable, and crosses through the <see cref="Stager"/>.</summary>
        public bool IsStaged;
        /// <summary>The room that values may share.</summary>
        public long Bytes;
        public long Used, BackFrom, BackTo;
        public nint ToOriginal;
    }

    public readonly List<Block> Blocks = [];
    Chunk[] chunks = new Chunk[4];
    Mirror[] mirrors = GC.AllocateArray<Mirror>(4, pinned: true);
    int count;
    long pageLockedBytes;
    readonly List<Transfer> staged = [];

    /// <summary>The buffer that large arrays now share, and the total that they have taken.</summary>
    struct Slab
    {
        public Block? Block;
        public long Used, Total;
    }

    Slab onDevice, onHost;

    /// <summary>Null on the CPU flavor.</summary>
    public Gpu? Gpu;
    /// <summary>Whether a graph will replay the upload, which therefore has to be queued whole.</summary>
    public bool IsCaptured;
    public long PackedBytes { get; private set; }

    /// <summary>Memory that only the kernel can reach.</summary>
    public Block RentBuffer(long bytes) => Keep((Gpu?.Buffers ?? HostPool.Shared).Rent(bytes));

    /// <summary>
    /// The same, for use on one stream only, which is not being captured. 0 stands for any other use.
    /// </summary>
    public Block RentForStream(long bytes, IntPtr stream) =>
        stream == 0 ? RentBuffer(bytes) : Keep(Gpu!.RentForStream(Gpu.Buffers, bytes, stream));

    public Block RentMirrored(long bytes) => Keep((Gpu?.Mirrors ?? HostPool.Shared).Rent(bytes));

    Block Keep(Block block)
    {
        Blocks.Add(block);
        return block;
    }

    /// <summary>A longer value starts on a cache line, as kernels expect.</summary>
    [MethodImpl(Call.Inline)]
    public static int AlignmentFor(long bytes, int align) => Math.Max(align, bytes >= 512 ? 128 : 16);

    public Place Allocate(long bytes, int align)
    {
        // Even an empty array has an address of its own.
        bytes = Math.Max(bytes, 1);
        long offset = count == 0 ? 0 : Bytes.Align(chunks[count - 1].Used, AlignmentFor(bytes, align));
        if (count == 0 || offset + bytes > chunks[count - 1].Bytes)
        {
            long room = Math.Max(bytes, count switch { 0 => 64 << 10, 1 => 1 << 20, < 16 => 8 << 20, _ => 32 << 20 });
            AddChunk(room, isStaged: pageLockedBytes + room > MaxPageLockedBytes && Gpu != null && !IsCaptured);
            offset = 0;
        }
        ref Chunk chunk = ref chunks[count - 1];
        chunk.Used = offset + bytes;
        PackedBytes += bytes;
        return new Place(chunk.Address + (nint)offset, chunk.Host + offset, count - 1);
    }

    /// <summary>A staged chunk for one value, which may leave most of its image unused.</summary>
    public Place AllocateChunk(long bytes)
    {
        AddChunk(bytes, isStaged: true);
        ref Chunk chunk = ref chunks[count - 1];
        (chunk.Bytes, chunk.Used) = (0, bytes);
        PackedBytes += bytes;
        return new Place(chunk.Address, chunk.Host, count - 1);
    }

    /// <summary>Says how much of such an image is written, and to be uploaded.</summary>
    public void UseImage(Place place, long bytes) => chunks[place.Chunk].Used = bytes;

    void AddChunk(long bytes, bool isStaged)
    {
        if (count == chunks.Length) Array.Resize(ref chunks, 2 * count);
        Block block = isStaged ? RentBuffer(bytes) : RentMirrored(bytes);
        byte* host = isStaged ? Keep(HostPool.Shared.Rent(bytes)).Host : block.Host;
        if (!isStaged) pageLockedBytes += bytes;
        chunks[count++] = new Chunk
        {
            Address = block.Address,
            Host = host,
            IsStaged = isStaged,
            Bytes = block.Bytes,
            BackFrom = long.MaxValue,
        };
    }

    /// <summary>Room with no image. Many arrays share a buffer, so that they can share a copy too.</summary>
    public Place AllocateOnDevice(long bytes)
    {
        if (bytes >= MinOwnBufferBytes) return new Place(RentBuffer(bytes).Address, null, 0);
        long offset = Take(ref onDevice, Gpu!.Buffers, bytes);
        return new Place(onDevice.Block!.Address + (nint)offset, null, (int)(offset / SlabAlign));
    }

    /// <summary>Room that the kernel does not see.</summary>
    public IntPtr AllocateOnHost(long bytes)
    {
        long offset = Take(ref onHost, HostPool.Shared, bytes);
        return (IntPtr)(onHost.Block!.Host + offset);
    }

    long Take(ref Slab slab, Pool pool, long bytes)
    {
        bytes = Bytes.Align(bytes, SlabAlign);
        if (slab.Block == null || slab.Used + bytes > slab.Block.Bytes)
            (slab.Block, slab.Used) = (Keep(pool.Rent(Math.Clamp(slab.Total, bytes, MaxSlabBytes))), 0);
        (slab.Used, slab.Total) = (slab.Used + bytes, slab.Total + bytes);
        return slab.Used - bytes;
    }

    /// <summary>
    /// Whether a place from <see cref="AllocateOnDevice"/> is the next in its buffer after what ends there.
    /// </summary>
    public static bool Follows(Place place, IntPtr end) =>
        place.Chunk > 0 && place.Address == Bytes.Align(end, SlabAlign);

    /// <summary>Gives the address at which the kernel finds a copy of these bytes.</summary>
    public IntPtr Add(byte* value, int bytes)
    {
        Place place = Allocate(bytes, 16);
        NativeMemory.Copy(value, place.Image, (nuint)bytes);
        return place.Address;
    }

    public void MarkForDownload(Place place, long bytes)
    {
        if (place.Image == null) return;
        ref Chunk chunk = ref chunks[place.Chunk];
        long offset = place.Image - chunk.Host;
        chunk.BackFrom = Math.Min(chunk.BackFrom, offset);
        chunk.BackTo = Math.Max(chunk.BackTo, offset + bytes);
    }

    /// <summary>Copies the images that will be downloaded, so that what the kernel changes can be told.</summary>
    [MethodImpl(Call.Hot)]
    public void KeepOriginals()
    {
        foreach (ref Chunk chunk in chunks.AsSpan(0, count))
        {
            if (chunk.BackFrom >= chunk.BackTo) continue;
            long bytes = chunk.BackTo - chunk.BackFrom;
            if (Gpu == null) Profile.Downloaded(bytes);
            byte* image = chunk.Host + chunk.BackFrom;
            byte* original = Keep(HostPool.Shared.Rent(bytes)).Host;
            Crew.Copy(original, image, bytes);
            chunk.ToOriginal = (nint)(original - image);
        }
    }

    /// <summary>The distance from an image to what <see cref="KeepOriginals"/> kept of it.</summary>
    public nint ToOriginal(Place place) => chunks[place.Chunk].ToOriginal;

    /// <summary>Lets the wrapper read the fields of objects, to choose a kernel.</summary>
    [MethodImpl(Call.Inline)]
    public void ShowChunks(ref Launch launch)
    {
        if (count == 0) return;
        if (mirrors.Length < count) mirrors = GC.AllocateArray<Mirror>(chunks.Length, pinned: true);
        for (int i = 0; i < count; i++)
            mirrors[i] = new Mirror(chunks[i].Address, chunks[i].Used, (IntPtr)chunks[i].Host);
        launch.Flags |= Launch.HasMirrors;
        launch.Mirrors = (Mirror*)Unsafe.AsPointer(ref mirrors[0]);
        launch.MirrorCount = count;
    }

    /// <summary>Staged chunks have arrived when it returns.</summary>
    public void QueueUpload(IntPtr stream)
    {
        foreach (ref Chunk chunk in chunks.AsSpan(0, count))
            if (chunk.IsStaged) staged.Add(new Transfer(null, (IntPtr)chunk.Host, chunk.Address, chunk.Used));
            else
            {
                using Timing timing = Timing.OfCopies(stream);
                Profile.Uploaded(chunk.Used);
                Driver.cuMemcpyHtoDAsync_v2(chunk.Address, chunk.Host, chunk.Used, stream)
                    .Check("copy arguments to the GPU");
            }
        if (staged.Count == 0) return;
        Gpu!.Stager.Upload(staged);
        staged.Clear();
    }

    [MethodImpl(Call.Hot)]
    public void QueueDownload(IntPtr stream)
    {
        foreach (ref Chunk chunk in chunks.AsSpan(0, count))
        {
            if (chunk.BackFrom >= chunk.BackTo) continue;
            var (from, bytes) = ((nint)chunk.BackFrom, chunk.BackTo - chunk.BackFrom);
            if (chunk.IsStaged) staged.Add(new Transfer(null, (IntPtr)chunk.Host + from, chunk.Address + from, bytes));
            else
            {
                using Timing timing = Timing.OfCopies(stream);
                Profile.Downloaded(bytes);
                Driver.cuMemcpyDtoHAsync_v2(chunk.Host + from, chunk.Address + from, bytes, stream)
                    .Check("copy results from the GPU");
            }
        }
    }

    /// <summary>Fetches what <see cref="QueueDownload"/> could not queue, once the kernel has ended.</summary>
    [MethodImpl(Call.Inline)]
    public void FinishDownload()
    {
        if (staged.Count > 0) Gpu!.Stager.Download(staged);
    }

    [MethodImpl(Call.Hot)]
    public void Reset()
    {
        foreach (Block block in Blocks) block.Return();
        Blocks.Clear();
        staged.Clear();
        (count, PackedBytes, pageLockedBytes, onDevice, onHost) = (0, 0, 0, default, default);
    }
}
