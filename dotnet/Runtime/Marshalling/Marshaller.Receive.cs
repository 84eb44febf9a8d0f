using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The results. Only what differs from the image that was sent is stored, and either all of it or none.
internal sealed unsafe partial class Marshaller
{
    /// <summary>
    /// Whether the kernel may have stored references, which are the only results that can be refused.
    /// </summary>
    bool hasReferenceResults;
    /// <summary>False during the pass that only looks for such a reference.</summary>
    bool isStoring;
    /// <summary>From the image that is being read to its copy from before the launch.</summary>
    nint toOriginal;

    [MethodImpl(Call.Inline)]
    static bool IsCopiedBack(in Node node) => node.Kind switch
    {
        NodeKind.Object => node.Class!.IsAssigned && (node.Access & Access.Returns) != 0,
        NodeKind.PackedArray or NodeKind.LargeArray => MayChange(node) && node.Bytes > 0,
        NodeKind.Resident => MayChange(node) && (node.Routes & Routes.HostCopy) != 0,
        _ => false,
    };

    static bool MayChange(in Node node) => (node.Access & Access.CopyBack) == Access.CopyBack;

    /// <summary>Stores the results, once the kernel has ended and the pack is downloaded.</summary>
    [MethodImpl(Call.Hot)]
    public void Receive()
    {
        if (!HasResults) return;
        Pack.FinishDownload();
        if (hasReferenceResults) SkipUnchangedArrays();
        if (hasReferenceResults) ReadImages(stores: false);
        DownloadLargeArrays();
        ReadImages(stores: true);
    }

    [MethodImpl(Call.Hot)]
    void ReadImages(bool stores)
    {
        isStoring = stores;
        for (parent = 0; parent < nodes.Count; parent++)
        {
            ref Node node = ref nodes[parent];
            if (node.Place.Image == null || !IsCopiedBack(node)) continue;
            (field, toOriginal) = ("", Pack.ToOriginal(node.Place));
            if (node.Kind == NodeKind.Object) ReadObject(node);
            else ReadElements(node);
        }
        if (nodes.Groups.Count > 0) ReadGroups();
        if (references.Count > 0) ReadReferences();
    }

    void ReadObject(in Node node)
    {
        foreach (Member member in node.Class!.Members)
            if (member.Assigns) Read(member, ref Bytes.OfObject(node.Value), node.Place.Image);
    }

    [MethodImpl(Call.Hot)]
    void ReadElements(in Node node)
    {
        var array = (Array)node.Value;
        Layout element = node.Element!;
        byte* image = node.Place.Image;
        if (!element.IsPlain) ReadElements(array, element, image);
        else if (isStoring) Changes.Store(element, array.LongLength, ref Bytes.OfArray(array), image, image + toOriginal);
    }

    void Read(Member member, ref byte owner, byte* image)
    {
        field = member.Name;
        Read(member.Layout, member.Layout.Type, ref Unsafe.Add(ref owner, member.Managed), image + member.Offset);
    }

    void Read(Layout layout, Type type, ref byte value, byte* from)
    {
        if (layout.IsPlain)
        {
            if (isStoring) Changes.Store(layout, 1, ref value, from, from + toOriginal);
        }
        else if (layout.Kind == TypeKind.Struct)
            foreach (Member member in layout.Members) Read(member, ref value, from);
        else if (layout.Kind is TypeKind.Array or TypeKind.Resident)
        {
            // Two slices can start at the same address.
            var (address, length) = (*(IntPtr*)from, *(int*)(from + 8));
            if (!HasChanged(from) && length == *(int*)(from + 8 + toOriginal)) return;
            object? stored = ResidentAt(type, address, length) ?? Resolve(type, address);
            if (isStoring) Bytes.AsReference(ref value) = stored;
        }
        else if (HasChanged(from) || layout.Kind == TypeKind.Delegate && HasChanged(from + 8))
        {
            object? stored =
                layout.Kind == TypeKind.Delegate ? ReadDelegate(type, from) : Resolve(type, *(IntPtr*)from);
            if (isStoring) Bytes.AsReference(ref value) = stored;
        }
    }

    bool HasChanged(byte* word) => *(long*)word != *(long*)(word + toOriginal);

    /// <summary>The host's object at one of the kernel's addresses.</summary>
    object? Resolve(Type type, IntPtr address)
    {
        if (address == 0) return null;
        if (nodes.Groups.MemberAt(address) is { } member && type.IsInstanceOfType(member)) return member;
        int index = nodes.FindAddress(address);
        if (index < 0)
            throw CannotReceive(
                "it stored a reference to something that the host did not pass. What a kernel allocates lives only" +
                " as long as the kernel, so allocate it on the host and let the kernel fill it in");
        ref Node node = ref nodes[index];
        if (type.IsInstanceOfType(node.Value)) return node.Value;
        if (type.IsInstanceOfType(node.Resident)) return node.Resident;
        if ((node.Routes & Routes.HostCopy) != 0 && ((ResidentArray)node.Value).HostCopy is var host
            && type.IsInstanceOfType(host))
            return host;
        throw CannotReceive($"it stored a {node.Value.GetType()}, which is not a {type}");
    }

    Delegate? ReadDelegate(Type type, byte* from)
    {
        var (address, id) = (*(IntPtr*)from, *(long*)(from + 8));
        if (address == 0 && id == 0) return null;
        object? target = Resolve(typeof(object), address);
        var method = kernel.Satellite.MethodWithId(id)
            ?? throw CannotReceive("it stored a delegate that exists only in the kernel");
        return target == null ? method.CreateDelegate(type) : method.CreateDelegate(type, target);
    }

    NotSupportedException CannotReceive(string reason) =>
        new($"Cannot copy '{CurrentPath().Item2}' back from {kernel.Name}: {reason}.");
}
