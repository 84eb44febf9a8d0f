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
    public readonly int Chunk = chunk;

    public Place At(long offset) => new(Address + (nint)offset, Image == null ? null : Image + offset, Chunk);
}

/// <summary>
/// The memory of one call. Small values are laid end to end in chunks, so that they cross in one copy each way.
/// On the CPU flavor a chunk is its own mirror, and nothing is copied.
/// </summary>
internal sealed unsafe class Pack
{
    struct Chunk
    {
        public Block Block;
        public long Used, BackFrom, BackTo;
        public nint ToOriginal;
    }

    public readonly List<Block> Blocks = [];
    Chunk[] chunks = new Chunk[4];
    Mirror[] mirrors = GC.AllocateArray<Mirror>(4, pinned: true);
    int count;

    /// <summary>Null on the CPU flavor.</summary>
    public Gpu? Gpu;
    public long PackedBytes { get; private set; }

    /// <summary>Memory that only the kernel can reach.</summary>
    public Block RentBuffer(long bytes) => Keep((Gpu?.Buffers ?? HostPool.Shared).Rent(bytes));

    /// <summary>The same, for use on one stream only, which is not being captured. 0 stands for any other use.</summary>
    public Block RentForStream(long bytes, IntPtr stream) =>
        stream == 0 ? RentBuffer(bytes) : Keep(Gpu!.RentForStream(Gpu.Buffers, bytes, stream));

    public Block RentMirrored(long bytes) => Keep((Gpu?.Mirrors ?? HostPool.Shared).Rent(bytes));

    Block Keep(Block block)
    {
        Blocks.Add(block);
        return block;
    }

    public Place Allocate(long bytes, int align)
    {
        // Even an empty array has an address of its own. A longer one starts on a cache line, as kernels expect.
        bytes = Math.Max(bytes, 1);
        align = Math.Max(align, bytes >= 512 ? 128 : 16);
        long offset = count == 0 ? 0 : Bytes.Align(chunks[count - 1].Used, align);
        if (count == 0 || offset + bytes > chunks[count - 1].Block.Bytes)
        {
            if (count == chunks.Length) Array.Resize(ref chunks, 2 * count);
            Block block = RentMirrored(Math.Max(bytes, count switch { 0 => 64 << 10, 1 => 1 << 20, _ => 8 << 20 }));
            chunks[count++] = new Chunk { Block = block, BackFrom = long.MaxValue };
            offset = 0;
        }
        ref Chunk chunk = ref chunks[count - 1];
        chunk.Used = offset + bytes;
        PackedBytes += bytes;
        return new Place(chunk.Block.Address + (nint)offset, chunk.Block.Host + offset, count - 1);
    }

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
        long offset = place.Image - chunk.Block.Host;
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
            byte* image = chunk.Block.Host + chunk.BackFrom;
            byte* original = Keep(HostPool.Shared.Rent(bytes)).Host;
            NativeMemory.Copy(image, original, (nuint)bytes);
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
            mirrors[i] = new Mirror(chunks[i].Block.Address, chunks[i].Used, (IntPtr)chunks[i].Block.Host);
        launch.Flags |= Launch.HasMirrors;
        launch.Mirrors = (Mirror*)Unsafe.AsPointer(ref mirrors[0]);
        launch.MirrorCount = count;
    }

    public void QueueUpload(IntPtr stream)
    {
        foreach (ref Chunk chunk in chunks.AsSpan(0, count))
        {
            using Timing timing = Timing.OfCopies(stream);
            Profile.Uploaded(chunk.Used);
            Driver.cuMemcpyHtoDAsync_v2(chunk.Block.Address, chunk.Block.Host, chunk.Used, stream)
                .Check("copy arguments to the GPU");
        }
    }

    [MethodImpl(Call.Hot)]
    public void QueueDownload(IntPtr stream)
    {
        foreach (ref Chunk chunk in chunks.AsSpan(0, count))
        {
            if (chunk.BackFrom >= chunk.BackTo) continue;
            using Timing timing = Timing.OfCopies(stream);
            Profile.Downloaded(chunk.BackTo - chunk.BackFrom);
            var (block, from) = (chunk.Block, (nint)chunk.BackFrom);
            Driver.cuMemcpyDtoHAsync_v2(block.Host + from, block.Address + from, chunk.BackTo - from, stream)
                .Check("copy results from the GPU");
        }
    }

    [MethodImpl(Call.Hot)]
    public void Reset()
    {
        foreach (Block block in Blocks) block.Return();
        Blocks.Clear();
        (count, PackedBytes) = (0, 0);
    }
}
