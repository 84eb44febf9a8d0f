using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

internal sealed unsafe partial class Marshaller
{
    [MethodImpl(Call.Hot)]
    static bool IsCopiedBack(in Node node) => node.Kind switch
    {
        NodeKind.Object => node.Class!.IsAssigned && (node.Access & Access.Returns) != 0,
        NodeKind.PackedArray or NodeKind.LargeArray =>
            (node.Access & Access.CopyBack) == Access.CopyBack && node.Bytes > 0,
        _ => false,
    };

    /// <summary>Stores the results, once the kernel has ended and the pack is downloaded.</summary>
    [MethodImpl(Call.Hot)]
    public void Receive()
    {
        if (!HasResults) return;
        for (parent = 0; parent < nodes.Count; parent++)
        {
            ref Node node = ref nodes[parent];
            if (!IsCopiedBack(node)) continue;
            field = "";
            if (node.Kind == NodeKind.Object) ReadObject(node);
            else if (node.Kind == NodeKind.PackedArray) ReadElements(node);
            else gpu!.Stager.Download(ref Bytes.OfArray((Array)node.Value), node.Place.Address, node.Bytes);
        }
        ReceiveReferences();
    }

    void ReadObject(in Node node)
    {
        foreach (Member member in node.Class!.Members)
            if (member.Assigns) Read(member, ref Bytes.OfObject(node.Value), node.Place.Image);
    }

    void ReadElements(in Node node)
    {
        var array = (Array)node.Value;
        Layout element = node.Element!;
        ref byte first = ref Bytes.OfArray(array);
        if (element.IsPlain)
        {
            Bytes.Copy(ref first, ref *node.Place.Image, node.Bytes);
            return;
        }
        // The array may be of a more derived type than the kernel declares.
        Type type = array.GetType().GetElementType()!;
        for (long i = 0, count = array.LongLength; i < count; i++)
        {
            ref byte value = ref Unsafe.Add(ref first, (nint)(i * element.ManagedSize));
            Read(element, type, ref value, node.Place.Image + i * element.Size);
        }
    }

    void Read(Member member, ref byte owner, byte* image)
    {
        field = member.Name;
        Read(member.Layout, member.Layout.Type, ref Unsafe.Add(ref owner, member.Managed), image + member.Offset);
    }

    void Read(Layout layout, Type type, ref byte value, byte* from)
    {
        if (layout.IsPlain) Bytes.Copy(ref value, ref *from, layout.Size);
        else if (layout.Kind == TypeKind.Struct)
            foreach (Member member in layout.Members) Read(member, ref value, from);
        else
        {
            ref object? slot = ref Bytes.AsReference(ref value);
            object? stored = layout.Kind == TypeKind.Delegate
                ? ReadDelegate(type, (Delegate?)slot, from)
                : Resolve(type, slot, *(IntPtr*)from);
            if (stored != slot) slot = stored;
        }
    }

    /// <summary>The host's object at one of the kernel's addresses, which is usually the one that was there.</summary>
    object? Resolve(Type type, object? current, IntPtr address)
    {
        if (address == 0) return null;
        if (current != null && nodes.Find(current) is >= 0 and var same && nodes[same].Place.Address == address)
            return current;
        int index = nodes.FindAddress(address);
        if (index < 0)
            throw CannotReceive(
                "it stored a reference to something that the host did not pass. What a kernel allocates lives only" +
                " as long as the kernel, so allocate it on the host and let the kernel fill it in");
        ref Node node = ref nodes[index];
        if (type.IsInstanceOfType(node.Value)) return node.Value;
        if (type.IsInstanceOfType(node.Resident)) return node.Resident;
        throw CannotReceive($"it stored a {node.Value.GetType()}, which is not a {type}");
    }

    Delegate? ReadDelegate(Type type, Delegate? current, byte* from)
    {
        var (address, id) = (*(IntPtr*)from, *(long*)(from + 8));
        if (address == 0 && id == 0) return null;
        object? target = Resolve(typeof(object), current?.Target, address);
        if (current != null && current.Target == target
            && kernel.Satellite.TryGetMethodId(current.Method, out long was) && was == id)
            return current;
        var method = kernel.Satellite.MethodWithId(id)
            ?? throw CannotReceive("it stored a delegate that exists only in the kernel");
        return target == null ? method.CreateDelegate(type) : method.CreateDelegate(type, target);
    }

    NotSupportedException CannotReceive(string reason) =>
        new($"Cannot copy '{CurrentPath().Item2}' back from {kernel.Name}: {reason}.");
}
