using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Resident arrays. Each is one node, whether the call reaches it directly, by a slice, by its host copy or by a
// pointer.
internal sealed unsafe partial class Marshaller
{
    /// <summary>
    /// A place for the address of a device copy, which is known only once the call has its turn. A reference has the
    /// <paramref name="Length"/> -1. <paramref name="Value"/> is the host's object for it, if it has one.
    /// </summary>
    readonly record struct ResidentSlot(
        IntPtr To, int Node, int Length, long Offset, object? Value = null, bool IsRow = false);

    const int MaxIdleSlots = 1 << 16;

    List<ResidentSlot> residentSlots = [];
    /// <summary>The slots' values, once a result has asked for one. On the CPU flavor, the slices.</summary>
    Dictionary<(IntPtr Address, int Length), object>? residentsByPlace;

    [MethodImpl(Call.Inline)]
    void ForgetResidents()
    {
        if (residentSlots.Capacity > MaxIdleSlots && residentSlots.Count < residentSlots.Capacity / 16)
            residentSlots = [];
        residentSlots.Clear();
        if (keptTables.Count > 0) keptTables.Clear();
        (residentsByPlace, hasKeptRows) = (null, false);
    }

    [MethodImpl(Call.Inline)]
    void WriteResident(Layout layout, ResidentArray resident, byte* to, Access access)
    {
        // [In] saves a copy back, and there is none to save.
        access |= Access.Returns;
        if (gpu == null)
        {
            WriteArray(layout, resident.Whole.HostCopy, to, access, resident.Whole);
            if (resident.IsSlice) NarrowToSlice(layout.Element, resident, to);
            return;
        }
        if (!layout.Element.IsPlain)
            throw CannotSend($"the kernel lays out {layout.Element.Type} differently from .NET. Use an ordinary array");
        int node = UseResident(resident.Whole, access);
        residentSlots.Add(new ResidentSlot((IntPtr)to, node, resident.Elements, resident.Offset, resident));
        hasHiddenAddresses |= HasFollowedAddresses(layout.Element, access);
    }

    void NarrowToSlice(Layout element, ResidentArray slice, byte* to)
    {
        IntPtr address = *(IntPtr*)to += (nint)(slice.Offset / element.ManagedSize * element.Size);
        *(int*)(to + 8) = slice.Elements;
        (residentsByPlace ??= []).TryAdd((address, slice.Elements), slice);
    }

    /// <summary>The resident array, slice or kept array that the kernel has stored a reference to, or null.</summary>
    object? ResidentAt(Type type, IntPtr address, int length)
    {
        if (keptTables.Count > 0 && IsAmongKeptRows(address))
        {
            GiveKeptRowsSlots();
            residentsByPlace = null;
        }
        if (residentsByPlace == null && residentSlots.Count > 0)
        {
            residentsByPlace = new(residentSlots.Count);
            foreach (ResidentSlot slot in residentSlots)
                if (slot.Value != null) residentsByPlace.TryAdd((AddressOf(slot), slot.Length), slot.Value);
        }
        if (residentsByPlace?.GetValueOrDefault((address, length)) is not { } value) return null;
        if (type.IsInstanceOfType(value)) return value;
        // A whole resident array may also have been passed by its host copy, which its node knows.
        return value is ResidentArray { IsSlice: false }
            ? null
            : throw CannotReceive($"it stored a {value.GetType()}, which is not a {type}");
    }

    /// <summary>
    /// Writes an <paramref name="array"/> that starts in a resident array, or with null, a reference.
    /// </summary>
    [MethodImpl(Call.Hot)]
    void PointAtResident(byte* to, Layout? array, ResidentArray resident, long offset, Access access, Routes route)
    {
        if (route == Routes.HostCopy && capture != null) throw CannotCapture();
        Layout? element = array?.Element;
        int length = element == null ? -1 : LengthOf(resident.Size - offset, element);
        residentSlots.Add(new ResidentSlot((IntPtr)to, UseResident(resident, access, route), length, offset));
        hasHiddenAddresses |= element != null && HasFollowedAddresses(element, access);
    }

    [MethodImpl(Call.Inline)]
    int UseResident(ResidentArray resident, Access access, Routes route = Routes.None)
    {
        int index = nodes.Find(resident);
        if (index < 0) index = Add(resident, NodeKind.Resident);
        ref Node node = ref nodes[index];
        node.Access |= access;
        node.Routes |= route;
        node.Bytes = resident.Size;
        return index;
    }

    /// <summary>Where the call needs a resident array's device copy. Null on the CPU flavor.</summary>
    [MethodImpl(Call.Inline)]
    Gpu? GpuFor(in Node node) =>
        (node.Routes & Routes.DevicePointer) == 0 ? gpu : Unsafe.As<ResidentArray>(node.Value).Home ?? gpu;

    [MethodImpl(Call.Inline)]
    void LoadResident(ref Node node)
    {
        var resident = Unsafe.As<ResidentArray>(node.Value);
        if (GpuFor(node) is not { } target) resident.UseHost(writes: (node.Access & Access.Writes) != 0);
        else if ((node.Routes & Routes.HostCopy) != 0)
            node.Place = new Place(resident.UseDeviceForHostCopy(target, onStream), null, 0);
        else node.Place = new Place(resident.UseDevice(target, onStream, upload: capture == null), null, 0);
    }

    [MethodImpl(Call.Inline)]
    void FillResidentSlots()
    {
        foreach (ref ResidentSlot slot in CollectionsMarshal.AsSpan(residentSlots))
        {
            *(IntPtr*)slot.To = AddressOf(slot);
            if (slot.Length >= 0) *(int*)(slot.To + 8) = slot.Length;
        }
        if (hasKeptRows) FillKeptRows();
    }

    IntPtr AddressOf(in ResidentSlot slot) => nodes[slot.Node].Place.Address + (nint)slot.Offset;

    /// <summary>Tells the resident arrays that the kernel was queued, or recorded in a graph.</summary>
    [MethodImpl(Call.Hot)]
    public void NoteLaunch(bool waited)
    {
        if (gpu == null) return;
        foreach (ref Node node in nodes.All)
        {
            if (node.Kind != NodeKind.Resident) continue;
            var resident = Unsafe.As<ResidentArray>(node.Value);
            bool writes = (node.Access & Access.Writes) != 0 && (node.Routes & Routes.HostCopy) == 0;
            if (capture == null) resident.NoteLaunch(writes, waited);
            else capture.Use(resident, node.Place.Address, writes);
        }
    }
}
