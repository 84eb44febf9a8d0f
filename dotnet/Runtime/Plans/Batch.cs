using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Launches and memsets that a plan has worked out, in order. Equal batches have equal bytes.</summary>
internal sealed unsafe class Batch
{
    /// <summary>
    /// A <see cref="KernelLaunch"/> and its arguments, or a <see cref="Memset"/> if there is no copy.
    /// </summary>
    readonly record struct Item(KernelCopy? Copy, int Start, int Length);

    public readonly record struct Memset(IntPtr Address, long Bytes);

    /// <summary>A GPU starts about this many blocks in the time that the smallest kernel takes.</summary>
    const int BlocksPerUnit = 512;

    readonly List<Item> items = [];
    byte[] bytes = [];
    int used;

    public int Count => items.Count;

    /// <summary>About the microseconds that it takes if its kernels return at once.</summary>
    public long Weight { get; private set; }

    /// <summary>Of the kernels in their order, whatever their arguments.</summary>
    public int SequenceHash { get; private set; }

    public ReadOnlySpan<byte> Content => bytes.AsSpan(0, used);

    public int ContentHash()
    {
        var hash = new HashCode();
        hash.AddBytes(Content);
        return hash.ToHashCode();
    }

    public KernelCopy? CopyAt(int index) => items[index].Copy;

    public ReadOnlySpan<byte> RecordAt(int index) => bytes.AsSpan(items[index].Start, items[index].Length);

    public KernelLaunch* LaunchAt(int index) => (KernelLaunch*)Unsafe.AsPointer(ref bytes[items[index].Start]);

    public long ThreadsAt(int index) => CopyAt(index) == null ? 0 : LaunchAt(index)->Threads;

    public Memset MemsetAt(int index) => *(Memset*)LaunchAt(index);

    public void Add(Memset memset) => Add(null, MemoryMarshal.AsBytes(new ReadOnlySpan<Memset>(in memset)));

    [MethodImpl(Call.Hot)]
    public void Add(KernelCopy? copy, ReadOnlySpan<byte> record)
    {
        int length = record.Length;
        if (used + length > bytes.Length)
        {
            byte[] larger = GC.AllocateArray<byte>(2 * (used + length), pinned: true);
            Content.CopyTo(larger);
            bytes = larger;
        }
        record.CopyTo(bytes.AsSpan(used));
        items.Add(new Item(copy, used, length));
        used += length;
        Weight += 1 + (copy == null ? 0 : Geometry.Volume(LaunchAt(Count - 1)->Grid) / BlocksPerUnit);
        SequenceHash = 31 * SequenceHash + (copy == null ? 1 : copy.Entry.Function + 2);
    }

    public void Clear()
    {
        items.Clear();
        (used, Weight, SequenceHash) = (0, 0, 0);
    }

    public void CopyFrom(Batch other)
    {
        Clear();
        for (int i = 0; i < other.Count; i++) Add(other.CopyAt(i), other.RecordAt(i));
    }

    [MethodImpl(Call.Hot)]
    public bool HasSequenceOf(Batch other)
    {
        if (SequenceHash != other.SequenceHash || Count != other.Count) return false;
        for (int i = 0; i < Count; i++)
            if (CopyAt(i) != other.CopyAt(i)) return false;
        return true;
    }

    /// <summary>Lists the addresses of a launch's parameters, in room that has one more than its copy lists.</summary>
    public void PointAt(void** parameters, int index) =>
        KernelLaunch.PointAt(parameters, LaunchAt(index), CopyAt(index)!, (byte*)(LaunchAt(index) + 1));

    /// <summary>Puts one item on a stream, with no graph.</summary>
    [MethodImpl(Call.Hot)]
    public cudaError_t Queue(int index, IntPtr stream)
    {
        if (CopyAt(index) is not { } copy)
            return Driver.cuMemsetD8Async(MemsetAt(index).Address, 0, MemsetAt(index).Bytes, stream);
        void** parameters = stackalloc void*[copy.Parameters.Length + 1];
        PointAt(parameters, index);
        return LaunchAt(index)->Queue(parameters, stream);
    }
}
