using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Pins for a group's rows. They stay allocated, since giving one a new target is several times cheaper.
/// </summary>
internal sealed class Pins
{
    readonly GCHandle[] handles = new GCHandle[Group.MaxCount];

    ~Pins()
    {
        foreach (GCHandle handle in handles)
            if (handle.IsAllocated) handle.Free();
    }

    [MethodImpl(Call.Inline)]
    public void Set(int index, object row)
    {
        ref GCHandle handle = ref handles[index];
        if (handle.IsAllocated) handle.Target = row;
        else handle = GCHandle.Alloc(row, GCHandleType.Pinned);
    }

    [MethodImpl(Call.Hot)]
    public void Release(int count)
    {
        foreach (ref GCHandle handle in handles.AsSpan(0, count)) handle.Target = null;
        GC.KeepAlive(this);
    }
}
