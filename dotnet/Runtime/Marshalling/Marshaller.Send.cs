using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Turns one call's arguments into what the kernel reads, and its results back. A node gets its address when it is
/// first reached and its image later, from a work list, so depth and cycles cost no stack. If another path gives it
/// more access, it is written again, which passes that access on to what it holds.
/// </summary>
internal sealed unsafe partial class Marshaller
{
    // Above this, the pipeline of a separate copy gains more than its extra wait costs.
    const long MaxPackedArrayBytes = 256 << 10;
    // The pack is page-locked, so past this size it takes only arrays that are too small for a buffer each.
    const long LargePackBytes = 256 << 20, SmallArrayBytes = 16 << 10;

    static readonly Func<Delegate, bool> HasSingleTarget =
        typeof(Delegate).GetProperty("HasSingleTarget")?.GetMethod!.CreateDelegate<Func<Delegate, bool>>()
        ?? (value => InvocationList((MulticastDelegate)value) is not object[]);

    // .NET 8 has no HasSingleTarget, and GetInvocationList allocates.
    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_invocationList")]
    static extern ref object? InvocationList(MulticastDelegate value);

    public readonly Pack Pack = new();
    readonly NodeTable nodes = new();
    readonly Stack<int> unwritten = new();
    readonly List<ResidentArray> writtenByPointer = [];

    CompiledKernel kernel = null!;
    Gpu? gpu;
    bool onStream;
    Capture? capture;

    // What is being converted, for messages. See Node.Parent.
    int parent;
    string field = "";

    /// <summary>Whether the call has to wait for the kernel, to copy something back.</summary>
    public bool HasResults { get; private set; }

    [MethodImpl(Call.Hot)]
    public void Begin(CompiledKernel target, Gpu? device, bool stream, Capture? recording) =>
        (kernel, gpu, Pack.Gpu, onStream, capture, HasResults) = (target, device, device, stream, recording, false);

    [MethodImpl(Call.Hot)]
    public void Reset()
    {
        nodes.Reset();
        unwritten.Clear();
        writtenByPointer.Clear();
        references.Clear();
        Pack.Reset();
        capture = null;
    }

    /// <param name="isRawPointer">For each argument, whether an address stands in for an array.</param>
    /// <param name="values">Each argument's address, which does not move during the call.</param>
    /// <param name="block">The zeroed argument block.</param>
    [MethodImpl(Call.Hot)]
    public void Send(bool[] isRawPointer, byte** values, byte* block)
    {
        Argument[] arguments = kernel.Arguments;
        for (int i = 0; i < arguments.Length; i++)
        {
            Argument argument = arguments[i];
            if (argument.Entry.ByRef) continue;
            (parent, field) = (~i, "");
            byte* to = block + argument.Entry.Offset;
            if (isRawPointer[i]) WriteRawArray(argument, *(IntPtr*)values[i], to);
            else Write(argument.Layout, ref *values[i], to, argument.Access);
        }
        WriteImages();
        foreach (int i in kernel.References)
        {
            RefuseReferenceToCopy(i, values);
            *(IntPtr*)(block + arguments[i].Entry.Offset) = SendReference(i, values[i]);
        }

        // Only now is each node's access known.
        foreach (ref Node node in nodes.All)
        {
            if (IsCopiedBack(node))
            {
                Pack.MarkForDownload(node.Place, node.Bytes);
                HasResults = true;
            }
            if (node.Kind != NodeKind.LargeArray) continue;
            if ((node.Access & Access.Upload) != 0)
                gpu!.Stager.Upload(node.Place.Address, ref Bytes.OfArray((Array)node.Value), node.Bytes);
            // What the kernel skips must not show an earlier call's data.
            else if (IsCopiedBack(node)) gpu!.Stager.Clear(node.Place.Address, node.Bytes);
        }
    }

    /// <summary>Tells the resident arrays that the kernel was queued, or recorded in a graph.</summary>
    [MethodImpl(Call.Hot)]
    public void NoteLaunch(bool waited)
    {
        foreach (ref Node node in nodes.All)
        {
            bool writes = (node.Access & Access.Writes) != 0;
            if (node.Kind == NodeKind.Resident)
                NoteLaunch(Unsafe.As<ResidentArray>(node.Value), node.Place.Address, writes, waited);
            else if (writes) node.Resident?.HostForWriting();
        }
        foreach (ResidentArray resident in writtenByPointer) NoteLaunch(resident, 0, writes: true, waited);
    }

    void NoteLaunch(ResidentArray resident, IntPtr address, bool writes, bool waited)
    {
        if (capture == null) resident.NoteLaunch(writes, waited);
        else capture.Use(resident, address, writes);
    }

    [MethodImpl(Call.Hot)]
    void Write(Layout layout, ref byte value, byte* to, Access access)
    {
        if (layout.IsPlain)
        {
            Bytes.Copy(ref *to, ref value, layout.Size);
            return;
        }
        if (layout.Kind == TypeKind.Struct)
        {
            foreach (Member member in layout.Members)
            {
                field = member.Name;
                Write(member.Layout, ref Unsafe.Add(ref value, member.Managed), to + member.Offset, access);
            }
            return;
        }
        object? reference = Bytes.AsReference(ref value);
        if (reference == null) NativeMemory.Clear(to, (nuint)layout.Size);
        else if (layout.Kind == TypeKind.Object) *(IntPtr*)to = SendObject(reference, access);
        else if (layout.Kind == TypeKind.Delegate) WriteDelegate((Delegate)reference, to, access);
        else if (reference is ResidentArray resident) WriteResident(layout, resident, to, access);
        else WriteArray(layout, (Array)reference, to, access);
    }

    [MethodImpl(Call.Hot)]
    int WriteArray(Layout layout, Array array, byte* to, Access access)
    {
        for (int d = 0; d < layout.Rank; d++)
        {
            if (array.GetLowerBound(d) != 0) throw CannotSend("its indices do not start at zero");
            ((int*)(to + 8))[d] = array.GetLength(d);
        }
        Layout element = layout.Element;
        int index = nodes.Find(array);
        if (index < 0) index = AddArray(array, element);
        else if (nodes[index].Element!.Size != element.Size)
            throw CannotSend($"the same array is also passed as one of {nodes[index].Element!.Type}");
        // The elements of a packed array were copied when it was added.
        if (element.IsPlain) nodes[index].Access |= access;
        else Grant(index, access);
        *(IntPtr*)to = nodes[index].Place.Address;
        return index;
    }

    [MethodImpl(Call.Hot)]
    int AddArray(Array array, Layout element)
    {
        long bytes = array.LongLength * element.Size;
        if (capture != null && element.IsPlain && bytes > 0)
            throw CannotSend(
                "a graph would replay the elements that it has now. Use a resident array or a device pointer");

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
        else if (element.IsPlain && bytes > (Pack.PackedBytes < LargePackBytes ? MaxPackedArrayBytes : SmallArrayBytes))
        {
            (node.Kind, node.Place) = (NodeKind.LargeArray, new Place(Pack.RentBuffer(bytes).Address, null, 0));
            return index;
        }
        node.Place = Pack.Allocate(bytes, element.Align);
        if (element.IsPlain) Bytes.Copy(ref *node.Place.Image, ref Bytes.OfArray(array), bytes);
        else
        {
            NativeMemory.Clear(node.Place.Image, (nuint)bytes);
            unwritten.Push(index);
        }
        return index;
    }

    [MethodImpl(Call.Hot)]
    void WriteResident(Layout layout, ResidentArray resident, byte* to, Access access)
    {
        if (gpu == null)
        {
            int host = WriteArray(layout, resident.HostForReading(), to, access | Access.Returns);
            nodes[host].Resident = resident;
            return;
        }
        int index = nodes.Find(resident);
        if (index < 0)
        {
            if (!layout.Element.IsPlain)
                throw CannotSend(
                    $"the kernel lays out {layout.Element.Type} differently from .NET. Use an ordinary array");
            IntPtr address = resident.DeviceFor(gpu, onStream, upload: capture == null);
            index = Add(resident, NodeKind.Resident);
            nodes[index].Place = new Place(address, null, 0);
        }
        ref Node node = ref nodes[index];
        node.Access |= access;
        *(IntPtr*)to = node.Place.Address;
        *(int*)(to + 8) = resident.Elements;
    }

    [MethodImpl(Call.Hot)]
    void WriteRawArray(Argument argument, IntPtr address, byte* to)
    {
        if (address == 0) return;
        ResidentArray? owner = ResidentArray.ExposedAt(address);
        long bytes = owner?.Size ?? PageLocked.BytesFrom(address);
        if (gpu == null && owner != null)
        {
            // With a GPU present, DevicePointer was not a host address.
            if (owner.ElementType != argument.Layout.Element.Type)
                throw CannotSend($"it points into a resident array of {owner.ElementType}");
            WriteResident(argument.Layout, owner, to, argument.Access);
            return;
        }
        if (bytes < 0 && gpu != null)
        {
            IntPtr start;
            if (Driver.cuMemGetAddressRange_v2(&start, &bytes, address) != 0)
                throw CannotSend($"0x{address:x} is not memory that the GPU can reach. Allocate it with cuda.Malloc");
            bytes -= address - start;
        }
        if (owner != null && argument.Entry.Writes) writtenByPointer.Add(owner);
        *(IntPtr*)to = address;
        *(int*)(to + 8) = bytes < 0 ? int.MaxValue : (int)Math.Min(bytes / argument.Layout.Element.Size, int.MaxValue);
    }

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
        int index = nodes.Find(value);
        if (index < 0 || nodes[index].Kind != NodeKind.Object)
        {
            if (value is Array or ResidentArray or Delegate)
                throw CannotSend($"a {value.GetType()} crosses only where its own type is declared, not as an object");
            ClassLayout layout = kernel.ClassOf(value)
                ?? throw CannotSend(Absence.Of(value.GetType(), kernel.Satellite));
            long bytes = value is string text
                ? ClassLayout.StringUnitsOffset + 2L * (text.Length + 1)
                : layout.Entry.Size;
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

    [MethodImpl(Call.Hot)]
    int Add(object value, NodeKind kind)
    {
        int index = nodes.Add(value, kind);
        ref Node node = ref nodes[index];
        (node.Parent, node.Field) = (parent, field);
        return index;
    }

    void Grant(int index, Access access)
    {
        ref Node node = ref nodes[index];
        if ((access & ~node.Access) == 0) return;
        node.Access |= access;
        if (!unwritten.TryPeek(out int next) || next != index) unwritten.Push(index);
    }

    [MethodImpl(Call.Hot)]
    void WriteImages()
    {
        while (unwritten.TryPop(out parent))
        {
            // A copy, because the table grows.
            Node node = nodes[parent];
            field = "";
            if (node.Class != null) WriteObject(node);
            else WriteElements(node);
        }
    }

    void WriteElements(in Node node)
    {
        var array = (Array)node.Value;
        Layout element = node.Element!;
        ref byte first = ref Bytes.OfArray(array);
        for (long i = 0, count = array.LongLength; i < count; i++)
        {
            ref byte value = ref Unsafe.Add(ref first, (nint)(i * element.ManagedSize));
            Write(element, ref value, node.Place.Image + i * element.Size, node.Access);
        }
    }

    void WriteObject(in Node node)
    {
        byte* image = node.Place.Image;
        *(long*)image = node.Class!.Entry.Id;
        if (node.Value is string text)
        {
            *(int*)(image + ClassLayout.StringLengthOffset) = text.Length;
            text.CopyTo(new Span<char>(image + ClassLayout.StringUnitsOffset, text.Length));
        }
        foreach (Member member in node.Class.Members)
        {
            field = member.Name;
            Access access = node.Access | Access.Upload | (member.Writes ? Access.Writes : 0);
            ref byte value = ref Unsafe.Add(ref Bytes.OfObject(node.Value), member.Managed);
            Write(member.Layout, ref value, image + member.Offset, access);
        }
    }

    ArgumentException CannotSend(string reason)
    {
        var (argument, path) = CurrentPath();
        return new ArgumentException($"Cannot pass '{path}' to {kernel.Name}: {reason}.", argument.Label);
    }

    /// <summary>The way from an argument to what is being converted, such as <c>scene.Lights[].Falloff</c>.</summary>
    (Argument, string) CurrentPath()
    {
        const int maxSteps = 12;
        var steps = new List<string>();
        var (at, name) = (parent, field);
        while (true)
        {
            string step = (at >= 0 && nodes[at].Kind != NodeKind.Object ? "[]" : "") + (name == "" ? "" : "." + name);
            if (steps.Count <= maxSteps) steps.Insert(0, steps.Count < maxSteps ? step : "..");
            if (at < 0) return (kernel.Arguments[~at], kernel.Arguments[~at].Label + string.Concat(steps));
            (at, name) = (nodes[at].Parent, nodes[at].Field);
        }
    }
}
