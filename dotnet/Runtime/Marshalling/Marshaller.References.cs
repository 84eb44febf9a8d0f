using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Arguments by reference. One that points into something else that the call sends has to alias it in the kernel too.
internal sealed unsafe partial class Marshaller
{
    struct Reference
    {
        public int Argument;
        public byte* Value;
        public Place Place;
        /// <summary>The image before the launch, or null if the value is not written back.</summary>
        public byte* Before;
    }

    readonly List<Reference> references = [];

    IntPtr SendReference(int index, byte* value)
    {
        Argument argument = kernel.Arguments[index];
        Layout layout = argument.Layout;
        (parent, field) = (~index, "");
        if (FindContainer(argument, value) is not { } place)
        {
            if (gpu == null && layout.IsPlain && (long)value % layout.Align == 0) return (IntPtr)value;
            place = Pack.Allocate(layout.Size, layout.Align);
            NativeMemory.Clear(place.Image, (nuint)layout.Size);
        }
        if (place.Image == null) return place.Address;

        Write(layout, ref *value, place.Image, argument.Access);
        WriteImages();
        byte* before = null;
        if (argument.WritesBack)
        {
            before = Pack.Allocate(layout.Size, 1).Image;
            NativeMemory.Copy(place.Image, before, (nuint)layout.Size);
            Pack.MarkForDownload(place, layout.Size);
            HasResults = true;
        }
        references.Add(new Reference { Argument = index, Value = value, Place = place, Before = before });
        return place.Address;
    }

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
        foreach (Reference earlier in references)
            if (kernel.Arguments[earlier.Argument].Layout.OffsetOf(part, value - earlier.Value) is >= 0 and var offset)
                return earlier.Place.At(offset);

        foreach (ref Node node in nodes.All)
        {
            long offset = OffsetIn(node, part, value);
            if (offset < 0) continue;
            // With no image to write back from, the value travels with its array.
            if (node.Kind == NodeKind.LargeArray)
                node.Access |= Access.Upload | (argument.WritesBack ? Access.CopyBack : 0);
            return node.Place.At(offset);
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

    void ReceiveReferences()
    {
        foreach (Reference reference in references)
        {
            // Storing an unchanged value could undo what another thread has stored since, above all in a static.
            Layout layout = kernel.Arguments[reference.Argument].Layout;
            if (reference.Before == null || Bytes.Equal(reference.Before, reference.Place.Image, layout.Size)) continue;
            (parent, field) = (~reference.Argument, "");
            Read(layout, layout.Type, ref *reference.Value, reference.Place.Image);
        }
    }
}
