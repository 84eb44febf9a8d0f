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
        if (hasReferenceResults)
            do ReadImages(stores: false);
            while (!TryFinishNewObjects());
        DownloadLargeArrays();
        ReadImages(stores: true);
        ReadResultOnHost();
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
        else if (HasChanged(from) || layout.Size > 8 && HasChanged(layout, from + 8))
        {
            object? stored = ReadReference(layout, type, from);
            if (isStoring) Bytes.AsReference(ref value) = stored;
        }
    }

    /// <summary>For a reference's second word. Two slices can start at one address, and padding may follow a length.</summary>
    bool HasChanged(Layout layout, byte* word) =>
        layout.Kind == TypeKind.Delegate ? HasChanged(word) : *(int*)word != *(int*)(word + toOriginal);

    bool HasChanged(byte* word) => *(long*)word != *(long*)(word + toOriginal);

    /// <summary>What the host sent to one of the kernel's addresses, in the form that suits a type, or null.</summary>
    object? SentAt(IntPtr address, Type type)
    {
        if (nodes.Groups.MemberAt(address) is { } member) return member;
        int index = nodes.FindAddress(address);
        if (index < 0) return Tokens.At(address);
        ref Node node = ref nodes[index];
        if (type.IsInstanceOfType(node.Resident) && !type.IsInstanceOfType(node.Value)) return node.Resident;
        if ((node.Routes & Routes.HostCopy) != 0 && ((ResidentArray)node.Value).HostCopy is var host
            && type.IsInstanceOfType(host))
            return host;
        return node.Value;
    }

    public NotSupportedException CannotReceive(string reason) =>
        new($"Cannot copy '{CurrentPath().Item2}' back from {kernel.Name}: {reason}.");
}
