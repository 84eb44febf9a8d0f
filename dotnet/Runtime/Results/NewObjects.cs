using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Rebuilds as .NET objects what one call has made. An object is created when it is first reached and filled in later, from
/// a work list, so depth and cycles cost no stack. The application sees none of them until the results are stored.
/// </summary>
internal sealed unsafe class NewObjects
{
    /// <summary>An object whose fields, or an array whose elements, are still to be read from <c>Image</c>.</summary>
    readonly record struct Unfilled(object Value, IntPtr Image, Member[]? Members, Layout? Element);

    readonly Marshaller call;
    readonly MadeTable table;
    readonly KernelMemory memory;
    readonly Dictionary<IntPtr, Constant> constants;
    readonly Stack<Unfilled> unfilled = new();
    /// <summary>The element types of arrays that were first met as arrays of a base type.</summary>
    readonly Dictionary<IntPtr, Type> narrowerTypes = [];
    AddressMap byAddress = new();
    /// <summary>For the constants that the host does not have itself.</summary>
    readonly Dictionary<IntPtr, object?> copiesOfConstants = [];
    ArrayMaker? lastMaker;
    (Type Array, Type Element)? lastArrayType;
    bool isFilling, hasWrongTypes;

    /// <summary>The <paramref name="regions"/> are where the call's kernels can have allocated.</summary>
    public NewObjects(Marshaller call, MadeTable table, Gpu? gpu, IEnumerable<(IntPtr, long)> regions)
    {
        (this.call, this.table, constants) = (call, table, table.ConstantsOn(gpu));
        memory = new KernelMemory(gpu, regions.Concat(constants.Select(pair => (pair.Key, pair.Value.Bytes))));
    }

    [MethodImpl(Call.Hot)]
    public object ObjectAt(IntPtr address)
    {
        if (constants.TryGetValue(address, out Constant? constant) && constant.Value is { } own) return own;
        ref object? place = ref PlaceOf(address, constant);
        if (place != null) return place;

        MadeClass made = table.ClassWithId(*(long*)Read(address, sizeof(long)))
            ?? throw call.CannotReceive("the satellite does not describe the class of a new object. Rebuild it");
        if (made.Entry.IsString) return place = ReadString(address, constant);
        byte* image = Read(address, made.Entry.Size);
        if (made.BoxedArray is { } array) return call.ReadReference(array, made.Type, image + made.Entry.Boxed!.Offset)!;
        object value = place = made.New();
        if (made.HoldsReferences) Fill(new Unfilled(value, (IntPtr)image, made.Members, null));
        else ReadMembers(made.Members, ref Bytes.OfObject(value), image);
        return value;
    }

    /// <summary>The array whose data and lengths are at <paramref name="from"/>.</summary>
    [MethodImpl(Call.Hot)]
    public Array ArrayAt(Layout layout, Type type, byte* from)
    {
        IntPtr address = *(IntPtr*)from;
        var lengths = new ReadOnlySpan<int>(from + 8, layout.Rank);
        ArrayMaker maker = MakerOf(ElementType(layout, type, from));
        if (constants.TryGetValue(address, out Constant? constant))
        {
            if (lengths is [0]) return maker.Empty;
            if (constant.Value is Array own) return own;
        }
        ref object? place = ref PlaceOf(address, constant);
        if (place is Array known)
            return type.IsInstanceOfType(known) ? known : (Array)(place = Narrow(address, known, maker, lengths));

        Array array = maker.New(lengths);
        place = array;
        // A plan's buffer of no bytes is in no region.
        if (array.LongLength == 0) return array;
        Layout element = layout.Element;
        long bytes = array.LongLength * element.Size;
        if (!element.IsPlain) Fill(new Unfilled(array, (IntPtr)Read(address, bytes), null, element));
        else if (!memory.TryCopy(address, bytes, array)) throw NotTheCalls();
        return array;
    }

    /// <summary>Gives false if all has to be read again, now that the types of the arrays are known.</summary>
    public bool TryFinish()
    {
        memory.FinishCopies();
        if (!hasWrongTypes) return true;
        byAddress = new AddressMap();
        copiesOfConstants.Clear();
        return hasWrongTypes = false;
    }

    public void Release() => memory.Release();

    /// <summary>Valid until the next call.</summary>
    [MethodImpl(Call.Inline)]
    ref object? PlaceOf(IntPtr address, Constant? constant) => ref constant == null
        ? ref byAddress[address]
        : ref CollectionsMarshal.GetValueRefOrAddDefault(copiesOfConstants, address, out _);

    [MethodImpl(Call.Inline)]
    Type ElementType(Layout layout, Type type, byte* from)
    {
        if (lastArrayType?.Array != type) lastArrayType = (type, Layout.ElementTypeOf(type)!);
        Type element = lastArrayType.Value.Element;
        long id = layout.IsCovariant ? *(long*)(from + layout.Size - sizeof(long)) : 0;
        if (id != 0 && table.ClassWithId(id)?.Type is { } own && own.IsAssignableTo(element)) element = own;
        return narrowerTypes.Count > 0 && narrowerTypes.TryGetValue(*(IntPtr*)from, out Type? met) ? met : element;
    }

    ArrayMaker MakerOf(Type element) => lastMaker?.Element == element ? lastMaker : lastMaker = ArrayMaker.Of(element);

    // An array has no header to tell its type, so that is the narrowest by which it is held.
    Array Narrow(IntPtr address, Array known, ArrayMaker maker, ReadOnlySpan<int> lengths)
    {
        Type element = known.GetType().GetElementType()!;
        if (maker.Element == element || !maker.Element.IsAssignableTo(element)) return known;
        (narrowerTypes[address], hasWrongTypes) = (maker.Element, true);
        return maker.New(lengths);
    }

    string ReadString(IntPtr address, Constant? constant)
    {
        int length = *(int*)Read(address + ClassLayout.StringLengthOffset, sizeof(int));
        var text = new string((char*)Read(address + ClassLayout.StringUnitsOffset, 2L * length + 2), 0, length);
        return constant == null ? text : (string)(constant.Value = string.Intern(text));
    }

    [MethodImpl(Call.Hot)]
    void Fill(in Unfilled first)
    {
        unfilled.Push(first);
        if (isFilling) return;
        isFilling = true;
        while (unfilled.TryPop(out Unfilled next))
            if (next.Members != null) ReadMembers(next.Members, ref Bytes.OfObject(next.Value), (byte*)next.Image);
            else ReadElements(Unsafe.As<Array>(next.Value), next.Element!, (byte*)next.Image);
        isFilling = false;
    }

    [MethodImpl(Call.Hot)]
    void ReadElements(Array array, Layout element, byte* image)
    {
        Type type = array.GetType().GetElementType()!;
        ref byte first = ref Bytes.OfArray(array);
        for (long i = 0, count = array.LongLength; i < count; i++)
            ReadValue(element, type, ref Unsafe.Add(ref first, (nint)(i * element.ManagedSize)), image + i * element.Size);
    }

    [MethodImpl(Call.Hot)]
    void ReadMembers(Member[] members, ref byte owner, byte* image)
    {
        foreach (Member member in members)
            ReadValue(member.Layout, member.Layout.Type, ref Unsafe.Add(ref owner, member.Managed), image + member.Offset);
    }

    [MethodImpl(Call.Inline)]
    void ReadValue(Layout layout, Type type, ref byte to, byte* from)
    {
        if (layout.IsPlain) Bytes.Copy(ref to, ref *from, layout.Size);
        else if (layout.Kind == TypeKind.Struct) ReadMembers(layout.Members, ref to, from);
        else if (call.ReadReference(layout, type, from) is { } value) Bytes.AsReference(ref to) = value;
    }

    [MethodImpl(Call.Inline)]
    byte* Read(IntPtr address, long bytes) =>
        memory.Read(address, bytes) is var image && image != null ? image : throw NotTheCalls();

    NotSupportedException NotTheCalls() => call.CannotReceive(
        "it leads to memory that the host did not pass and that ended with the kernel, such as a shared array." +
        " Copy that to an array which is made with 'new'");
}
