using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Arguments by reference. One that points into something else that the call sends has to alias it in the kernel too.
internal sealed unsafe partial class Marshaller
{
    const int MaxResultOnHostBytes = 64;

    struct Reference
    {
        public int Argument;
        public byte* Value;
        public Place Place;
    }

    /// <summary>Those that have an image.</summary>
    readonly List<Reference> references = [];
    (IntPtr Value, IntPtr Image, int Bytes)? resultOnHost;

    void SendReferences(byte** values, byte* block)
    {
        // One reference can point into what only another reaches, so everything is reached before any is placed.
        foreach (int i in kernel.References)
        {
            Argument argument = kernel.Arguments[i];
            if (!argument.Layout.HoldsReferences) continue;
            (parent, field) = (~i, "");
            Write(argument.Layout, ref *values[i], NewPlace(argument.Layout).Image, argument.Access);
            WriteImages();
        }
        foreach (int i in kernel.References)
        {
            RefuseReferenceToCopy(i, values);
            SendReference(i, values[i], block + kernel.Arguments[i].Entry.Offset);
        }
    }

    void SendReference(int index, byte* value, byte* to)
    {
        Argument argument = kernel.Arguments[index];
        Layout layout = argument.Layout;
        (parent, field) = (~index, "");
        if (SendResultOnHost(argument, value, to)) return;
        if (layout.IsPlain && SendReferenceToResident(argument, value, to)) return;

        bool isInPlace = gpu == null && layout.IsPlain && (long)value % layout.Align == 0;
        if (FindContainer(argument, value) is not { } place)
        {
            if (argument.Entry.Spans && !isInPlace) throw CannotSpan();
            place = isInPlace ? new Place((IntPtr)value, null, 0) : NewPlace(layout);
        }
        *(IntPtr*)to = place.Address;
        if (place.Image == null)
        {
            SendAddresses(layout, value, argument.Access);
            return;
        }
        Write(layout, ref *value, place.Image, argument.Access);
        WriteImages();
        if (argument.WritesBack)
        {
            Pack.MarkForDownload(place, layout.Size);
            HasResults = true;
            hasReferenceResults |= layout.HoldsReferences;
        }
        references.Add(new Reference { Argument = index, Value = value, Place = place });
    }

    /// <summary>
    /// Has the kernel store a small return value straight to page-locked memory, which saves a copy each way.
    /// </summary>
    bool SendResultOnHost(Argument argument, byte* value, byte* to)
    {
        bool isSmall = argument.Layout is { IsPlain: true, HoldsAddresses: false, Size: <= MaxResultOnHostBytes };
        if (argument.Entry.Source != ArgumentSource.Result || !isSmall || gpu == null || capture != null) return false;
        byte* image = Pack.RentMirrored(MaxResultOnHostBytes).Host;
        Bytes.Copy(ref *image, ref *value, argument.Layout.Size);
        *(byte**)to = image;
        (resultOnHost, HasResults) = (((IntPtr)value, (IntPtr)image, argument.Layout.Size), true);
        return true;
    }

    void ReadResultOnHost()
    {
        if (resultOnHost is not var (value, image, bytes)) return;
        Bytes.Copy(ref *(byte*)value, ref *(byte*)image, bytes);
        Profile.Downloaded(bytes);
    }

    /// <summary>
    /// Whether the reference points into the host copy of a resident array, and goes to its device copy.
    /// </summary>
    bool SendReferenceToResident(Argument argument, byte* value, byte* to)
    {
        if (KeptArray.Any && TryReferToKept(argument, value, to)) return true;
        if (capture != null || ResidentMemory.Find((IntPtr)value) is not { Gpu: null } at) return false;
        if (gpu == null) UseResident(at.Array, ContainerAccess(argument));
        else PointAtResident(to, null, at.Array, at.Offset, ContainerAccess(argument), Routes.HostCopy);
        return gpu != null;
    }

    static Access ContainerAccess(Argument argument) => Access.Upload | (argument.WritesBack ? Access.CopyBack : 0);

    Place NewPlace(Layout layout)
    {
        Place place = Pack.Allocate(layout.Size, layout.Align);
        NativeMemory.Clear(place.Image, (nuint)layout.Size);
        return place;
    }

    ArgumentException CannotSpan() => CannotSend(
        "the kernel also uses the values that follow it, and a reference sends only one. Pass the whole array");

    // A static that the kernel only reads goes by value, so it would not see a write through a reference to it.
    void RefuseReferenceToCopy(int index, byte** values)
    {
        Argument[] arguments = kernel.Arguments;
        if (!arguments[index].WritesBack) return;
        for (int i = arguments.Length - 1; i >= 0 && arguments[i].Static != null; i--)
        {
            if (arguments[i].Entry.ByRef || (ulong)(values[index] - values[i]) >= (ulong)arguments[i].Layout.ManagedSize)
                continue;
            (parent, field) = (~index, "");
            throw CannotSend(
                $"it refers to {arguments[i].Label}, of which the kernel reads a copy. Pass a local variable, and" +
                " store that in the field afterwards");
        }
    }

    // Whatever contains the value is pinned through it, so an object that moves cannot match.
    Place? FindContainer(Argument argument, byte* value)
    {
        Layout part = argument.Layout;
        bool spans = argument.Entry.Spans;
        if (!spans)
            foreach (Reference earlier in references)
                if (kernel.Arguments[earlier.Argument].Layout.OffsetOf(part, value - earlier.Value) is >= 0 and var at)
                    return earlier.Place.At(at);

        if (argument.Entry.Source != ArgumentSource.Result) SingleOutHolderOf(value);
        for (int i = 0; i < nodes.Count; i++)
        {
            long offset = OffsetIn(nodes[i], part, value);
            // An object's image lacks the fields that the kernel does not name.
            if (offset < 0 || spans && nodes[i].Kind == NodeKind.Object) continue;
            RefersToField |= nodes[i].Kind == NodeKind.Object && argument.Entry.Writes;
            StopStreaming(i);
            if (!spans && nodes[i].Place.Image != null) return nodes[i].Place.At(offset);
            // With no image to write back from, or more than the one value in use, the whole array travels.
            nodes[i].Part = null;
            if (nodes[i].Element!.IsPlain) nodes[i].Access |= ContainerAccess(argument);
            else Grant(i, ContainerAccess(argument));
            return nodes[i].Place.At(offset);
        }
        return null;
    }

    static long OffsetIn(in Node node, Layout part, byte* value)
    {
        if (node.Class != null)
            return Layout.OffsetOf(
                node.Class.Members, part, Unsafe.ByteOffset(ref Bytes.OfObject(node.Value), ref *value));
        if (node.Value is not Array array) return -1;
        Layout element = node.Element!;
        long managed = Unsafe.ByteOffset(ref Bytes.OfArray(array), ref *value);
        if (managed < 0 || managed + part.ManagedSize > array.LongLength * element.ManagedSize) return -1;
        if (element.IsPlain && part.IsPlain) return managed;
        long inside = element.OffsetOf(part, managed % element.ManagedSize);
        return inside < 0 ? -1 : managed / element.ManagedSize * element.Size + inside;
    }

    void ReadReferences()
    {
        foreach (Reference reference in references)
        {
            Argument argument = kernel.Arguments[reference.Argument];
            if (!argument.WritesBack) continue;
            (parent, field, toOriginal) = (~reference.Argument, "", Pack.ToOriginal(reference.Place));
            Read(argument.Layout, argument.Layout.Type, ref *reference.Value, reference.Place.Image);
        }
    }
}
