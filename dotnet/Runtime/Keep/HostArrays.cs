using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The host's side of a <see cref="KeptBlock"/>: its arrays, seen as one run of bytes. That is cut into chunks, which
/// several threads can work on and which each have a checksum.
/// </summary>
internal sealed class HostArrays(KeptArray[] arrays)
{
    const int ChunkBytes = 256 << 10;
    /// <summary>NaN as a float, and twice over as a double. As an index, it is out of range.</summary>
    const uint Poison = 0x7FFDA5A5;

    delegate void Visitor(Span<byte> partOfArray);

    /// <summary>By their offsets.</summary>
    public readonly KeptArray[] All = arrays;

    public int Chunks => (int)((All[^1].Offset + All[^1].Bytes + ChunkBytes - 1) / ChunkBytes);

    public List<Transfer> TransfersAt(IntPtr device) =>
        [.. All.Select(kept =>
            new Transfer(kept.Array, 0, device + (nint)kept.Offset, kept.Bytes, FollowsLast: kept.Offset > 0))];

    public void FillWithPoison() => ForEachChunk(chunk => Visit(chunk, static part =>
    {
        MemoryMarshal.Cast<byte, uint>(part).Fill(Poison);
        part[(part.Length & ~3)..].Fill(unchecked((byte)Poison));
    }));

    public uint[] Checksums(Action? meanwhile = null)
    {
        var sums = new uint[Chunks];
        ForEachChunk(chunk => sums[chunk] = ChecksumOf(chunk), meanwhile);
        return sums;
    }

    public uint ChecksumOf(int chunk)
    {
        uint sum = 0;
        Visit(chunk, part => sum = Checksum(sum, part));
        return sum;
    }

    // A CRC, which processors compute in hardware. Three at once hide the instruction's latency.
    [MethodImpl(Call.Hot)]
    static uint Checksum(uint sum, ReadOnlySpan<byte> bytes)
    {
        ReadOnlySpan<ulong> words = MemoryMarshal.Cast<byte, ulong>(bytes);
        uint second = 0, third = 0;
        int at = 0;
        for (; at < words.Length - 2; at += 3)
        {
            sum = BitOperations.Crc32C(sum, words[at]);
            second = BitOperations.Crc32C(second, words[at + 1]);
            third = BitOperations.Crc32C(third, words[at + 2]);
        }
        foreach (byte rest in bytes[(at * sizeof(ulong))..]) sum = BitOperations.Crc32C(sum, rest);
        return BitOperations.Crc32C(sum, (ulong)second << 32 | third);
    }

    void ForEachChunk(Action<int> work, Action? meanwhile = null) =>
        Crew.Run(Chunks, (long)Chunks * ChunkBytes, work, static (work, chunk) => work(chunk), meanwhile);

    [MethodImpl(Call.Hot)]
    void Visit(int chunk, Visitor visit)
    {
        long start = (long)chunk * ChunkBytes, end = start + ChunkBytes;
        int next = All.AsSpan().BinarySearch(new ByOffset(start));
        for (next = next >= 0 ? next : ~next - 1; next < All.Length && All[next].Offset < end; next++)
        {
            KeptArray kept = All[next];
            long from = Math.Max(start, kept.Offset), to = Math.Min(end, kept.Offset + kept.Bytes);
            if (from >= to) continue;
            ref byte first = ref Unsafe.Add(ref Bytes.OfArray(kept.Array), (nint)(from - kept.Offset));
            visit(MemoryMarshal.CreateSpan(ref first, (int)(to - from)));
        }
    }

    readonly struct ByOffset(long offset) : IComparable<KeptArray>
    {
        public int CompareTo(KeptArray? other) => offset.CompareTo(other!.Offset);
    }
}
