using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The references that a kernel has stored. Each is to something that the host sent, or else to one of the NewObjects.
internal sealed unsafe partial class Marshaller
{
    NewObjects? newObjects;
    /// <summary>The memory that the kernels had besides the pack's blocks.</summary>
    (IntPtr Address, long Bytes) reserve;
    KeptMemory* keptMemory;

    public bool MayReceiveReferences => hasReferenceResults;

    /// <summary>Takes over what a launch may have left results in, until the call ends.</summary>
    [MethodImpl(Call.Inline)]
    public void AdoptMemory(in Launch launch)
    {
        reserve = (launch.Reserve, launch.ReserveBytes);
        keptMemory = launch.Kept;
    }

    /// <summary>The value for a place of some <paramref name="type"/>, from the kernel's copy of that place.</summary>
    [MethodImpl(Call.Hot)]
    public object? ReadReference(Layout layout, Type type, byte* from)
    {
        if (layout.Kind == TypeKind.Opaque) return ReadOpaque(layout, from);
        if (layout.Kind == TypeKind.Delegate) return ReadDelegate(type, from);
        IntPtr address = *(IntPtr*)from;
        if (address == 0) return null;
        object value = layout.Kind == TypeKind.Object
            ? ObjectAt(address, type)
            : ResidentAt(type, address, *(int*)(from + 8)) ?? SentAt(address, type) ?? New.ArrayAt(layout, type, from);
        return value.GetType() == type || type.IsInstanceOfType(value)
            ? value
            : throw CannotReceive($"it stored a {value.GetType()}, which is not a {type}");
    }

    NewObjects New => newObjects ??= new NewObjects(this, kernel.Satellite.Made, gpu, Regions());

    [MethodImpl(Call.Inline)]
    object ObjectAt(IntPtr address, Type type) => SentAt(address, type) ?? New.ObjectAt(address);

    List<(IntPtr, long)> Regions()
    {
        var regions = new List<(IntPtr, long)> { reserve };
        foreach (Block block in Pack.Blocks)
            if (block.Address != reserve.Address && block.Pool is HostPool == (gpu == null))
                regions.Add((block.Address, block.Bytes));
        for (KeptMemory* kept = keptMemory; kept != null; kept = kept->Next) regions.Add((kept->Start, kept->Bytes));
        return regions;
    }

    Delegate? ReadDelegate(Type type, byte* from)
    {
        var (address, id) = (*(IntPtr*)from, *(long*)(from + 8));
        if (address == 0 && id == 0) return null;
        object? target = address == 0 ? null : ObjectAt(address, typeof(object));
        var (method, isVirtual) = kernel.Satellite.Made.MethodWithId(id);
        Delegate? value = method == null || type.IsAbstract ? null
            : target == null ? Delegate.CreateDelegate(type, method, throwOnBindFailure: false)
            : Delegate.CreateDelegate(type, target, method, throwOnBindFailure: false);
        // Reflection would bind `base.Method` to the override.
        return value != null && (isVirtual || !method!.IsVirtual || value.Method.HasSameMetadataDefinitionAs(method))
            ? value
            : throw CannotReceive($"it stored a delegate that cannot be made on the host as a {type}");
    }

    /// <summary>Ends the pass that stores nothing. Gives false if that has to be made again.</summary>
    bool TryFinishNewObjects() => newObjects?.TryFinish() ?? true;

    [MethodImpl(Call.Inline)]
    void ForgetResults()
    {
        newObjects?.Release();
        (newObjects, handles, columns) = (null, null, null);
        while (keptMemory != null)
        {
            KeptMemory* kept = keptMemory;
            keptMemory = kept->Next;
            kept->Free(kept);
        }
    }
}
