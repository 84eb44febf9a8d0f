using System.Runtime.CompilerServices;
using Position = Hybridizer.Runtime.CUDAImports.Host.ResidentMemory.Position;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Addresses that the application passes. One into a resident array counts as a use of that array. One that the kernel
// follows but cannot reach is refused here, since on a GPU it would end the CUDA context.
internal sealed unsafe partial class Marshaller
{
    // Values outside these bounds are sentinels, or integers that the kernel adds to an address.
    const ulong MinPointer = 1 << 12, MinIntegerAddress = 1UL << 38, MaxAddress = 1UL << 56;

    bool hasArraysOfAddresses;
    /// <summary>Whether the kernel can follow addresses that lie in device memory, where we cannot see them.</summary>
    bool hasHiddenAddresses;

    static bool HasFollowedAddresses(Layout element, Access access) =>
        element.HasFollowedField || (access & Access.Follows) != 0;

    static int LengthOf(long bytes, Layout element) => (int)Math.Min(bytes / element.Size, int.MaxValue);

    /// <summary>Takes an address in place of an array, which then runs to the end of its allocation.</summary>
    [MethodImpl(Call.Hot)]
    void WriteRawArray(Argument argument, IntPtr address, byte* to)
    {
        if (address == 0) return;
        var (layout, access) = (argument.Layout, argument.Access | Access.Returns);
        Layout element = layout.Element;
        Position? found = ResidentMemory.Find(address);
        RequireAlignment(found?.Offset ?? address, element.Align);
        hasHiddenAddresses |= HasFollowedAddresses(element, access);

        if (found is not { } at)
        {
            long bytes = gpu == null ? PageLocked.BytesFrom(address) : Pointers.BytesFrom(address);
            *(IntPtr*)to = gpu != null && bytes < 0 ? throw CannotReach(address) : Reach(address);
            *(int*)(to + 8) = bytes < 0 ? int.MaxValue : LengthOf(bytes, element);
        }
        else if (gpu != null && at.Gpu == null)
            PointAtResident(to, layout, at.Array, at.Offset, access, Routes.HostCopy);
        else if (gpu == null && at.Array.ElementType == element.Type && at.Offset % element.ManagedSize == 0)
        {
            // The kernel may need a copy of the elements, with another alignment or layout.
            WriteResident(layout, at.Array, to, access);
            long skipped = at.Offset / element.ManagedSize;
            *(IntPtr*)to += (nint)(skipped * element.Size);
            *(int*)(to + 8) -= (int)skipped;
        }
        else
        {
            *(IntPtr*)to = PointInto(at, address, access);
            *(int*)(to + 8) = LengthOf(at.Array.Size - at.Offset, element);
        }
    }

    /// <summary>Looks at each address in a plain value.</summary>
    void SendAddresses(Layout layout, byte* value, Access access)
    {
        if (layout.Kind == TypeKind.Struct)
            foreach (Member member in layout.Members)
            {
                if (!member.IsFollowed && !member.Layout.HoldsAddresses) continue;
                field = member.Name;
                SendAddresses(member.Layout, value + member.Offset, member.AccessWithin(access));
            }
        else if (layout.Size == IntPtr.Size && (layout.Kind == TypeKind.Pointer || (access & Access.Follows) != 0))
            SendAddress(layout, value, access);
    }

    void SendAddress(Layout layout, byte* slot, Access access)
    {
        IntPtr address = Unsafe.ReadUnaligned<IntPtr>(slot);
        bool isPointer = layout.Kind == TypeKind.Pointer, isFollowed = (access & Access.Follows) != 0;
        if ((ulong)address is < MinPointer or >= MaxAddress) return;
        // The compiler does not trace what is done through an integer.
        access |= Access.Returns | (isPointer ? 0 : Access.Writes);
        if (isFollowed) RequireAlignment(address, layout.PointeeAlign);
        hasHiddenAddresses |= isFollowed && layout.PointsToAddresses;

        IntPtr usable = address;
        if ((ResidentMemory.Find(address) ?? EndOfDeviceCopy(address)) is { } at && (gpu == null || at.Gpu != null))
            usable = PointInto(at, address, access);
        else if (isFollowed && (isPointer || (ulong)address >= MinIntegerAddress)) usable = Reach(address);

        if (usable == address) return;
        if (IsInPrivateImage) Unsafe.WriteUnaligned(slot, usable);
        else if (isFollowed)
            throw CannotSend(gpu == null
                ? $"0x{address:x} is a DevicePointer, and this kernel runs on the CPU. Store the HostPointer there"
                : $"the GPU has another address for 0x{address:x}. Store the one from cuda.HostGetDevicePointer there");
    }

    // A pointer just past the end has to move to the host copy with those that it is compared with.
    Position? EndOfDeviceCopy(IntPtr address) =>
        gpu == null && ResidentMemory.Find(address - 1) is { Gpu: not null } at
            ? at with { Offset = at.Offset + 1 }
            : null;

    /// <summary>Whether the host never sees the current image again, so that another address can go in it.</summary>
    bool IsInPrivateImage =>
        parent < 0 ? !kernel.Arguments[~parent].Entry.ByRef : nodes[parent].Class is { IsAssigned: false };

    void SendArraysOfAddresses()
    {
        for (int index = 0, count = nodes.Count; index < count; index++)
        {
            Node node = nodes[index];
            if (node.Element is not { IsPlain: true } element || !HasFollowedAddresses(element, node.Access)) continue;
            (parent, field) = (index, "");
            fixed (byte* first = &Bytes.OfArray((Array)node.Value))
                for (long at = 0; at < node.Bytes; at += element.Size) SendAddresses(element, first + at, node.Access);
        }
    }

    void UseExposedResidents()
    {
        if (gpu == null) return;
        foreach (ResidentArray resident in ResidentMemory.ExposedOn(gpu))
            UseResident(resident, Access.Upload | Access.CopyBack, Routes.DevicePointer);
    }

    /// <summary>The kernel's address for a place in a resident array.</summary>
    IntPtr PointInto(Position at, IntPtr address, Access access)
    {
        UseResident(at.Array, access, gpu == null ? Routes.None : Routes.DevicePointer);
        if (at.Gpu == gpu) return address;
        return gpu == null ? ResidentArray.AddressOf(at.Array.HostCopy) + (nint)at.Offset : Reach(address);
    }

    /// <summary>The kernel's address for memory that we do not manage.</summary>
    IntPtr Reach(IntPtr address)
    {
        if (gpu == null)
            return Pointers.IsOnlyOnGpu(address)
                ? throw CannotSend($"0x{address:x} is device memory, and this kernel runs on the CPU")
                : address;
        if (Pointers.ForKernels(address) is not 0 and var mapped) return mapped;
        // A pointer may lie just past the end of its allocation.
        if (Pointers.ForKernels(address - 1) is not 0 and var last) return last + 1;
        return gpu.ReachesAllHostMemory ? address : throw CannotReach(address);
    }

    void RequireAlignment(long address, int align)
    {
        if (gpu != null && address % align != 0)
            throw CannotSend(
                $"the GPU needs its address to be a multiple of {align}. An IntPtr counts bytes, not elements");
    }

    ArgumentException CannotReach(IntPtr address) => CannotSend(
        $"0x{address:x} is not memory that this GPU can reach. Pass an array, a resident array or its DevicePointer," +
        " or allocate the memory with cuda.Malloc or cuda.MallocHost");
}
