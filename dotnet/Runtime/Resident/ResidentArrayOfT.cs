using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>The typed views of a resident array's host copy. Each refreshes it first.</summary>
public abstract class ResidentArray<T> : ResidentArray where T : struct
{
    /// <summary>The index of its first element in the whole array.</summary>
    readonly int first;

    private protected ResidentArray(long count) : base(count, Unsafe.SizeOf<T>())
    {
        if (RuntimeHelpers.IsReferenceOrContainsReferences<T>())
            throw new NotSupportedException($"A resident array cannot hold {typeof(T)}, which contains references.");
    }

    private protected ResidentArray(ReadOnlySpan<T> items) : this(items.Length) => items.CopyTo(Span);

    private protected ResidentArray(ResidentArray<T> sliced, int start, int length)
        : base(sliced, start, length, Unsafe.SizeOf<T>()) => first = sliced.first + start;

    /// <summary>The host copy. The array assumes that you write to it, so the next launch uploads it.</summary>
    /// <exception cref="NotSupportedException">It is a slice.</exception>
    public T[] hostArray => IsSlice
        ? throw new NotSupportedException("A slice has no array of its own. Use its Span, or ToArray.")
        : Writable;

    /// <summary>The host copy. The array assumes that you write to it, so the next launch uploads it.</summary>
    public Span<T> Span => new(Writable, first, Elements);

    /// <summary>The host copy, at no cost to the next launch.</summary>
    public ReadOnlySpan<T> ReadOnlySpan => new(Readable, first, Elements);

    /// <summary>Overwrites the first elements.</summary>
    public void Import(T[] data)
    {
        ArgumentNullException.ThrowIfNull(data);
        data.CopyTo(Span);
    }

    /// <summary>
    /// A range of this array, which shares its elements on both sides. <c>array[start..end]</c> calls it.
    /// </summary>
    public abstract ResidentArray<T> Slice(int start, int length);

    /// <summary>
    /// Copies the elements to the start of a span. If the device's are newer, only these are downloaded.
    /// </summary>
    /// <exception cref="ArgumentException">The span is too short.</exception>
    public void CopyTo(Span<T> destination)
    {
        if (destination.Length < Elements)
            throw new ArgumentException(
                $"It has room for {destination.Length} of {Elements} elements.", nameof(destination));
        Whole.CopyRange(ref Unsafe.As<T, byte>(ref MemoryMarshal.GetReference(destination)), Offset, Size);
    }

    /// <summary>A new array with the elements.</summary>
    public T[] ToArray()
    {
        T[] copy = GC.AllocateUninitializedArray<T>(Elements);
        CopyTo(copy);
        return copy;
    }

    /// <summary>Lets <c>foreach</c> read the host copy.</summary>
    public ReadOnlySpan<T>.Enumerator GetEnumerator() => ReadOnlySpan.GetEnumerator();

    internal override Type ElementType => typeof(T);

    T[] Readable => Unsafe.As<T[]>(Whole.HostForReading());

    T[] Writable => Unsafe.As<T[]>(Whole.HostForWriting());

    // An index outside a slice must be outside the whole array too.
    long IndexInWhole(long index) => (ulong)index < (ulong)Elements ? first + index : -1;

    private protected T Read(long index) => Readable[IndexInWhole(index)];

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private protected void Write(long index, T value)
    {
        // Another thread's launch may have uploaded the array just before the element was stored.
        int seen;
        do
        {
            seen = Whole.Uploads;
            Writable[IndexInWhole(index)] = value;
        } while (seen != Whole.Uploads);
    }

    private protected override Array NewHostArray() => GC.AllocateArray<T>(Elements, pinned: true);
}
