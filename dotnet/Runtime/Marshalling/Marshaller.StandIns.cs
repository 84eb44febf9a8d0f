using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// References for which something else stands in the kernel: a handle, a box around an array, or the array under a slice.
internal sealed unsafe partial class Marshaller
{
    /// <summary>With the index of a handle in between, these bits make a number that is no address and no id.</summary>
    const long HandleMark = 1L << 62 | 1;

    /// <summary>What the fields hold that no kernel reads. A kernel can still copy them, with their structs.</summary>
    List<object>? handles;

    /// <summary>
    /// Such fields in arrays that the call does not change. A handle for one is its number here, from 1, above its
    /// element's index, so that nothing has to be kept for each.
    /// </summary>
    List<(Array Array, int Stride, int Offset)>? columns;
    const int ColumnShift = 40;

    void WriteOpaque(Layout layout, object value, byte* to)
    {
        Unsafe.InitBlockUnaligned(to, 0, (uint)layout.Size);
        *(long*)to = HandleMark | (long)(handles ??= []).Count << 1;
        handles.Add(value);
    }

    /// <summary>Gives the number that stands for the field in the array's first element.</summary>
    long AddColumn(in Node node, Member member)
    {
        (columns ??= []).Add(((Array)node.Value, node.Element!.ManagedSize, member.Managed));
        return (long)columns.Count << ColumnShift;
    }

    /// <summary>Takes zeroed images, and the number for the first.</summary>
    [MethodImpl(Call.Hot)]
    static void WriteHandles(Items items, Member member, long number)
    {
        byte* to = items.Image + member.Offset;
        for (nint i = 0; i < items.Count; i++, to += items.Stride)
            if (Bytes.AsReference(ref items.At(i, member.Managed)) != null) *(long*)to = HandleMark | (number + i) << 1;
    }

    object? HeldBy(long handle)
    {
        long number = (handle & ~HandleMark) >> 1, index = number & (1L << ColumnShift) - 1;
        if (number == index) return handles![(int)index];
        var (array, stride, offset) = columns![(int)(number >> ColumnShift) - 1];
        if (index >= array.LongLength) throw CannotReceive("it holds a reference that was not sent");
        return Bytes.AsReference(ref Unsafe.Add(ref Bytes.OfArray(array), (nint)(index * stride + offset)));
    }

    object? ReadOpaque(Layout layout, byte* from)
    {
        if (!new ReadOnlySpan<byte>(from, layout.Size).ContainsAnyExcept((byte)0)) return null;
        if ((handles != null || columns != null) && layout.Size >= sizeof(long) && (*(long*)from & HandleMark) == HandleMark)
            return HeldBy(*(long*)from);
        return layout.Stored is { } stored
            ? ReadReference(stored, stored.Type, from)
            : throw CannotReceive($"it holds a {layout.Type}, which cannot come back from a kernel");
    }

    /// <summary>Kernels compare such boxes by the arrays in them, so each reference can have its own.</summary>
    IntPtr SendBoxedArray(Array array, Type declared, Access access)
    {
        // A ConcurrentDictionary's first lock is the array of all its locks. Any object will do for that.
        if (declared == typeof(object) && array is object[] { Length: > 0 } locks && locks[0] == locks) return SendObject(new object(), access);
        ArrayBox box = kernel.BoxFor(array.GetType(), declared) ?? throw CannotSend(
            $"a {array.GetType()} crosses only where its own type or one of its generic interfaces is declared");
        Place place = Pack.Allocate(box.Entry.Size, box.Entry.Align);
        Unsafe.InitBlock(place.Image, 0, (uint)box.Entry.Size);
        *(long*)place.Image = box.Entry.Id;
        WriteArray(box.Array, array, place.Image + box.Entry.Boxed!.Offset, access & Access.Returns | box.Access);
        return place.Address;
    }

    /// <summary>A <c>Memory&lt;T&gt;</c> or an <c>ArraySegment&lt;T&gt;</c>, which is an array, a start and a length.</summary>
    void WriteSlice(Layout layout, ref byte value, byte* to, Access access)
    {
        foreach (Member number in layout.Members.AsSpan(1))
            *(int*)(to + number.Offset) = Unsafe.As<byte, int>(ref Unsafe.Add(ref value, number.Managed));
        Member member = layout.Members[0];
        object? held = Bytes.AsReference(ref Unsafe.Add(ref value, member.Managed));
        if (held is string text) held = text.ToCharArray();
        if (held is not (null or Array))
            throw CannotSend($"its memory belongs to a {held.GetType()}, and only that of an array or a string crosses");
        // A segment shows the kernel its whole array.
        long bytes = gpu != null && layout.IsMemory && held is Array array ? array.LongLength * member.Layout.Element.Size : 0;
        var (start, length) = (*(int*)(to + layout.Members[1].Offset), *(int*)(to + layout.Members[2].Offset));
        var part = bytes > SmallArrayBytes ? PartWith(held!, start, length) : null;
        // [Out] gives up the slice's own elements, but not the rest of the array.
        Write(member.Layout, ref Unsafe.As<object?, byte>(ref held), to + member.Offset, access | Access.Upload);
        if (part != null && nodes.Find(held!) is >= 0 and var index && nodes[index].Kind == NodeKind.LargeArray)
            nodes[index].Part = part;
    }

    /// <summary>What an array's <see cref="Node.Part"/> becomes with one more slice.</summary>
    (int, int)? PartWith(object array, int start, int length)
    {
        // The top bit says that the array is pinned.
        start &= int.MaxValue;
        int index = nodes.Find(array);
        if (index < 0) return (start, start + length);
        return nodes[index].Part is var (from, to) ? (Math.Min(from, start), Math.Max(to, start + length)) : null;
    }
}
