using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The walk over a call's arguments. A node gets its address when it is first reached and its image later, from a work
// list, so depth and cycles cost no stack. If another path gives it more access, it is written again, which passes that
// access on to what it holds.
internal sealed unsafe partial class Marshaller
{
    // Above this, the pipeline of a separate copy gains more than its extra wait costs.
    const long MaxPackedArrayBytes = Transfer.MaxComparedBytes;
    // Once there is this much to copy, it pays for all arrays but those that are too small to copy one by one.
    const long LargePackBytes = 4 << 20;
    public const long SmallArrayBytes = 16 << 10;

    public static readonly Func<Delegate, bool> HasSingleTarget =
        typeof(Delegate).GetProperty("HasSingleTarget")?.GetMethod!.CreateDelegate<Func<Delegate, bool>>()
        ?? (value => InvocationList((MulticastDelegate)value) is not object[]);

    // .NET 8 has no HasSingleTarget, and GetInvocationList allocates.
    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_invocationList")]
    static extern ref object? InvocationList(MulticastDelegate value);

    readonly Stack<int> unwritten = new();

    /// <summary>Finds all that the arguments reach, and writes the images of what holds references.</summary>
    /// <param name="isRawPointer">For each argument, whether an address stands in for an array.</param>
    /// <param name="values">Each argument's address, which does not move during the call.</param>
    /// <param name="block">The zeroed argument block.</param>
    [MethodImpl(Call.Hot)]
    public void Send(bool[] isRawPointer, byte** values, byte* block)
    {
        WriteArguments(isRawPointer, values, block);
        while (!nodes.TryEndWalk())
        {
            Reset();
            WriteArguments(isRawPointer, values, block);
        }
    }

    [MethodImpl(Call.Hot)]
    void WriteArguments(bool[] isRawPointer, byte** values, byte* block)
    {
        Argument[] arguments = kernel.Arguments;
        for (int i = 0; i < arguments.Length; i++)
        {
            Argument argument = arguments[i];
            if (argument.Entry.ByRef) continue;
            (parent, field) = (~i, "");
            byte* to = block + argument.Entry.Offset;
            MayShareRows |= isRawPointer[i];
            MayHaveUnevenRows |= isRawPointer[i];
            if (isRawPointer[i]) WriteRawArray(argument, *(IntPtr*)values[i], to);
            else Write(argument.Layout, ref *values[i], to, argument.Access);
        }
        if (unwritten.Count > 0) WriteImages();
        if (kernel.References.Length > 0) SendReferences(values, block);
        if (hasArraysOfAddresses) SendArraysOfAddresses();
        if (hasHiddenAddresses) UseExposedResidents();
    }

    [MethodImpl(Call.Hot)]
    void Write(Layout layout, ref byte value, byte* to, Access access)
    {
        if (layout.IsPlain)
        {
            Bytes.Copy(ref *to, ref value, layout.Size);
            if (layout.HoldsAddresses || (access & Access.Follows) != 0) SendAddresses(layout, to, access);
            return;
        }
        if (layout.IsSlice)
        {
            WriteSlice(layout, ref value, to, access);
            return;
        }
        if (layout.Kind == TypeKind.Struct)
        {
            foreach (Member member in layout.Members)
            {
                field = member.Name;
                ref byte part = ref Unsafe.Add(ref value, member.Managed);
                Write(member.Layout, ref part, to + member.Offset, member.AccessWithin(access));
            }
            return;
        }
        object? reference = Bytes.AsReference(ref value);
        if (reference == null) NativeMemory.Clear(to, (nuint)layout.Size);
        else if (layout.Kind == TypeKind.Object)
            *(IntPtr*)to = reference is Array array ? SendBoxedArray(array, layout.Type, access) : SendObject(reference, access);
        else if (layout.Kind == TypeKind.Opaque) WriteOpaque(layout, reference, to);
        else if (layout.Kind == TypeKind.Delegate) WriteDelegate((Delegate)reference, to, access);
        else if (reference is ResidentArray resident)
        {
            MayShareRows |= IsArray(parent);
            WriteResident(layout, resident, to, access);
        }
        else WriteArray(layout, (Array)reference, to, access);
    }

    /// <summary>The array may be the host copy of a resident <paramref name="owner"/>, known or not.</summary>
    [MethodImpl(Call.Hot)]
    void WriteArray(Layout layout, Array array, byte* to, Access access, ResidentArray? owner = null)
    {
        for (int d = 0; d < layout.Rank; d++)
        {
            if (array.GetLowerBound(d) != 0) throw CannotSend("its indices do not start at zero");
            ((int*)(to + 8))[d] = array.GetLength(d);
        }
        if (layout.IsCovariant) *(long*)(to + layout.Size - sizeof(long)) = layout.NarrowerType(array);
        if (KeptArray.Any && TryWriteKept(layout, array, to, access)) return;
        Layout element = layout.Element;
        int index = nodes.Find(array);
        owner ??= index >= 0 ? nodes[index].Resident : element.IsPlain ? ResidentArray.Owning(array) : null;
        if (owner != null) MayShareRows |= IsArray(parent);
        else if (index >= 0 && nodes[index].Reference != (IntPtr)to && array.Length > 0)
            MayShareRows |= IsArray(parent) || IsArray(nodes[index].Parent);
        if (owner != null && gpu != null)
        {
            PointAtResident(to, layout, owner, 0, access, Routes.HostCopy);
            return;
        }
        // This node comes first, so that the host copy is refreshed before it is packed.
        if (owner != null) UseResident(owner, access);

        if (index < 0)
        {
            index = AddArray(array, element, access);
            nodes[index].Reference = (IntPtr)to;
        }
        else if (nodes[index].Element!.Size != element.Size)
            throw CannotSend($"the same array is also passed as one of {nodes[index].Element!.Type}");
        if (owner != null) nodes[index].Resident = owner;
        if (element.IsPlain)
        {
            nodes[index].Access |= access;
            nodes[index].Part = null;
            hasArraysOfAddresses |= HasFollowedAddresses(element, access);
        }
        else Grant(index, access);
        *(IntPtr*)to = nodes[index].Place.Address;
    }

    bool IsArray(int node) => node >= 0 && nodes[node].Class == null;

    [MethodImpl(Call.Hot)]
    int AddArray(Array array, Layout element, Access access)
    {
        long bytes = array.LongLength * element.Size;
        if (capture != null && element.IsPlain && bytes > 0) throw CannotCapture();

        int index = Add(array, NodeKind.PackedArray);
        ref Node node = ref nodes[index];
        (node.Element, node.Bytes) = (element, bytes);
        if (element.IsPlain && gpu == null)
        {
            node.Pin = GCHandle.Alloc(array, GCHandleType.Pinned);
            var address = (IntPtr)Unsafe.AsPointer(ref Bytes.OfArray(array));
            // The managed heap aligns to 8 only.
            if (address % element.Align == 0)
            {
                (node.Kind, node.Place) = (NodeKind.PinnedArray, new Place(address, null, 0));
                return index;
            }
        }
        else if (element.IsPlain && bytes > MaxBytesToPack)
        {
            (node.Kind, node.Place) = (NodeKind.LargeArray, Pack.AllocateOnDevice(bytes));
            node.IsCompared = IsWorthComparing(bytes);
            return index;
        }
        node.IsStreamed = !element.IsPlain && CanStream(array, element, access);
        node.Place = node.IsStreamed ? Pack.AllocateChunk(bytes) : Pack.Allocate(bytes, element.Align);
        if (!element.IsPlain)
        {
            if (!IsWalkedInBulk(index, array)) NativeMemory.Clear(node.Place.Image, (nuint)bytes);
            unwritten.Push(index);
        }
        return index;
    }

    long MaxBytesToPack => Pack.PackedBytes < LargePackBytes ? MaxPackedArrayBytes : SmallArrayBytes;

    void WriteDelegate(Delegate value, byte* to, Access access)
    {
        if (!HasSingleTarget(value)) throw CannotSend("it is a multicast delegate, and a kernel calls only one method");
        MethodInfo method = value.Method;
        if (!kernel.Satellite.TryGetMethodId(method, out long id))
            throw CannotSend(Absence.Of(method, kernel.Satellite));
        if (value.Target == null && !method.IsStatic) throw CannotSend("it is an instance method with no target");
        *(IntPtr*)to = value.Target is { } target ? SendObject(target, access) : 0;
        *(long*)(to + 8) = id;
    }

    IntPtr SendObject(object value, Access access)
    {
        if (value is CancellationTokenSource source) return SendTokenSource(source);
        if (value is Substitutes.KernelCulture culture) value = culture.ForThisThread();
        int index = nodes.Find(value);
        if (index < 0 || nodes[index].Kind != NodeKind.Object)
        {
            if (value is Array or ResidentArray or Delegate)
                throw CannotSend($"a {value.GetType()} crosses only where its own type is declared, not as an object");
            ClassLayout layout = kernel.ClassOf(value)
                ?? throw CannotSend(Absence.Of(value.GetType(), kernel.Satellite));
            long bytes = layout.BytesOf(value);
            Place place = Pack.Allocate(bytes, layout.Entry.Align);
            NativeMemory.Clear(place.Image, (nuint)bytes);
            index = Add(value, NodeKind.Object);
            ref Node node = ref nodes[index];
            (node.Class, node.Bytes, node.Place) = (layout, bytes, place);
            unwritten.Push(index);
        }
        // Behind an object, its fields say what is written.
        Grant(index, access & Access.Returns);
        return nodes[index].Place.Address;
    }

    [MethodImpl(Call.Inline)]
    int Add(object value, NodeKind kind)
    {
        int index = nodes.Add(value, kind);
        ref Node node = ref nodes[index];
        (node.Parent, node.Field) = (parent, field);
        node.Origin = index < MaxSingleNodes ? index : parent < 0 ? parent : nodes[parent].Origin;
        return index;
    }

    void Grant(int index, Access access)
    {
        ref Node node = ref nodes[index];
        if ((access & ~node.Access) == 0) return;
        node.Access |= access;
        if (MayChange(node)) StopStreaming(index);
        if (!unwritten.TryPeek(out int next) || next != index) unwritten.Push(index);
    }

    [MethodImpl(Call.Hot)]
    void WriteImages()
    {
        while (true)
            if (unwritten.TryPop(out parent))
            {
                // A copy, because the table grows.
                Node node = nodes[parent];
                field = "";
                if (IsWalkedInBulk(parent, node.Value)) WriteInBulk(node);
                else if (node.Class != null) WriteObject(node);
                else WriteElements(node);
            }
            else if (unwalked.TryPop(out Group? group)) Walk(group);
            else if (unwalkedBulks.TryPop(out Bulk? bulk)) Walk(bulk);
            else return;
    }

    void WriteElements(in Node node)
    {
        var array = (Array)node.Value;
        Layout element = node.Element!;
        MayHaveUnevenRows |= element.Kind is TypeKind.Array or TypeKind.Resident && !HasEvenRows(array);
        ref byte first = ref Bytes.OfArray(array);
        for (long i = 0, count = array.LongLength; i < count; i++)
        {
            ref byte value = ref Unsafe.Add(ref first, (nint)(i * element.ManagedSize));
            Write(element, ref value, node.Place.Image + i * element.Size, node.Access);
        }
    }

    static bool HasEvenRows(Array array)
    {
        if (array is not Array?[] rows) return false;
        foreach (Array? row in rows)
            if (row == null || row.LongLength != rows[0]!.LongLength) return false;
        return true;
    }

    void WriteObject(in Node node)
    {
        byte* image = node.Place.Image;
        node.Class!.WriteHeader(node.Value, image);
        foreach (Member member in node.Class.Members)
        {
            field = member.Name;
            Access access = node.Access | Access.Upload | (member.Writes ? Access.Writes : 0);
            ref byte value = ref Unsafe.Add(ref Bytes.OfObject(node.Value), member.Managed);
            Write(member.Layout, ref value, image + member.Offset, member.AccessWithin(access));
        }
    }

    ArgumentException CannotCapture() =>
        CannotSend("a graph would replay the elements that it has now. Use a resident array or a device pointer");
}
