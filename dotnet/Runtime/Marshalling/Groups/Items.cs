using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Runtime.Intrinsics.X86;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Objects of one class, or elements of one array, beside their evenly spaced images. They are few enough to stay in
/// the cache while one field after another is copied, so a loop for each size of field does as well as generated code
/// would.
/// </summary>
internal readonly unsafe ref struct Items
{
    public const int MaxCount = 1024;

    // Larger fields are copied an item at a time.
    const int MaxColumnBytes = 64;

    // Objects step through their holders, and elements through their one holder.
    readonly ref object holders;
    readonly nint holderStep, start, managedStride;

    public readonly byte* Image;
    public readonly nint Stride;
    public readonly int Count;

    public Items(ref object objects, int count, byte* image, nint stride)
    {
        holders = ref objects;
        (holderStep, Count, Stride) = (1, count, stride);
        Image = image;
    }

    /// <summary>
    /// The elements from <paramref name="first"/> on, of an array whose image is <paramref name="image"/>.
    /// </summary>
    [MethodImpl(Call.Inline)]
    public Items(ref object array, Layout element, long first, byte* image)
    {
        holders = ref array;
        (managedStride, Stride) = (element.ManagedSize, element.Size);
        start = Unsafe.ByteOffset(ref Bytes.OfObject(array), ref Bytes.OfArray(Unsafe.As<Array>(array)))
            + (nint)first * managedStride;
        Count = (int)Math.Min(Unsafe.As<Array>(array).LongLength - first, MaxCount);
        Image = image + first * Stride;
    }

    Items(Items all, int first, int count)
    {
        this = all;
        holders = ref Unsafe.Add(ref all.holders, first * holderStep);
        (start, Count) = (start + first * managedStride, count);
        Image += first * Stride;
    }

    Items(Items others, byte* image)
    {
        this = others;
        Image = image;
    }

    public Items WithImage(byte* image) => new(this, image);

    public Items Slice(int first, int count) => new(this, first, count);

    [MethodImpl(Call.Inline)]
    public void ClearImages() => new Span<byte>(Image, (int)(Count * Stride)).Clear();

    /// <summary>A field of one item, by its offset in .NET.</summary>
    [MethodImpl(Call.Inline)]
    public ref byte At(nint item, nint managed) =>
        ref Unsafe.Add(ref Bytes.OfObject(Unsafe.Add(ref holders, item * holderStep)),
            start + managed + item * managedStride);

    /// <summary>Starts to fetch as many elements, some bytes further on. They need not exist.</summary>
    [MethodImpl(Call.Inline)]
    public void Prefetch(nint distance)
    {
        if (!Sse.IsSupported) return;
        byte* line = (byte*)Unsafe.AsPointer(ref At(0, 0)) + distance;
        for (byte* end = line + Count * managedStride; line < end; line += 64) Sse.Prefetch1(line);
    }

    /// <summary>Copies one reference of each item.</summary>
    [MethodImpl(Call.Hot)]
    public void Gather(nint managed, Span<object?> to)
    {
        if (managedStride == sizeof(nint))
            MemoryMarshal.CreateSpan(ref Bytes.AsReference(ref At(0, managed)), Count).CopyTo(to);
        else
            for (int i = 0; i < to.Length; i++) to[i] = Bytes.AsReference(ref At(i, managed));
    }

    [MethodImpl(Call.Hot)]
    public void WriteValues(Shape shape)
    {
        foreach (var (managed, offset, bytes) in shape.Runs)
        {
            if (bytes > MaxColumnBytes)
            {
                for (nint i = 0; i < Count; i++) Bytes.Copy(ref Image[i * Stride + offset], ref At(i, managed), bytes);
                continue;
            }
            for (int at = 0; at < bytes;)
                at += (bytes - at) switch
                {
                    >= 16 => Write<Vector128<byte>>(managed + at, offset + at),
                    >= 8 => Write<long>(managed + at, offset + at),
                    >= 4 => Write<int>(managed + at, offset + at),
                    >= 2 => Write<short>(managed + at, offset + at),
                    _ => Write<byte>(managed + at, offset + at),
                };
        }
    }

    /// <summary>Stores the values that differ from their originals, as <see cref="Changes"/> does.</summary>
    [MethodImpl(Call.Hot)]
    public void StoreValues(Shape shape, nint toOriginal)
    {
        foreach (Member member in shape.AssignedValues)
        {
            var (managed, offset) = (member.Managed, member.Offset);
            if (member.Layout.Size > MaxColumnBytes)
            {
                byte* now = Image + offset;
                for (nint i = 0; i < Count; i++, now += Stride)
                    Changes.Store(member.Layout, 1, ref At(i, managed), now, now + toOriginal);
                continue;
            }
            foreach (byte size in member.Layout.FieldSizes)
            {
                if (size == 8) Store<long>(managed, offset, toOriginal);
                else if (size == 4) Store<int>(managed, offset, toOriginal);
                else if (size == 2) Store<short>(managed, offset, toOriginal);
                else Store<byte>(managed, offset, toOriginal);
                (managed, offset) = (managed + size, offset + size);
            }
        }
    }

    [MethodImpl(Call.Hot)]
    int Write<T>(nint managed, int offset) where T : unmanaged
    {
        // The JIT keeps a copy in registers.
        Items items = this;
        byte* to = Image + offset;
        for (nint i = 0; i < items.Count; i++, to += items.Stride)
            Unsafe.WriteUnaligned(to, Unsafe.ReadUnaligned<T>(ref items.At(i, managed)));
        return sizeof(T);
    }

    [MethodImpl(Call.Hot)]
    void Store<T>(nint managed, int offset, nint toOriginal) where T : unmanaged, IEquatable<T>
    {
        Items items = this;
        byte* now = Image + offset;
        for (nint i = 0; i < items.Count; i++, now += items.Stride)
        {
            T value = Unsafe.ReadUnaligned<T>(now);
            if (!value.Equals(Unsafe.ReadUnaligned<T>(now + toOriginal)))
                Unsafe.WriteUnaligned(ref items.At(i, managed), value);
        }
    }
}
