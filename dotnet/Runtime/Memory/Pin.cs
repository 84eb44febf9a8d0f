using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Keeps an object from moving for longer than <c>fixed</c> can. Unlike a <see cref="GCHandle"/>, it may hold references.</summary>
internal sealed class Pin : IDisposable
{
    static readonly Type? Official = Type.GetType("System.Runtime.InteropServices.PinnedGCHandle`1[[System.Object]]");

    GCHandle handle;

    Pin(object value) => handle = GCHandle.FromIntPtr(InternalAlloc(default, value, GCHandleType.Pinned));

    public static IDisposable Of(object value) =>
        Official == null ? new Pin(value) : (IDisposable)Activator.CreateInstance(Official, [value])!;

    public void Dispose() => handle.Free();

    // What .NET 10 offers by the type above, .NET 8 and 9 have only in private.
    [UnsafeAccessor(UnsafeAccessorKind.StaticMethod)]
    static extern IntPtr InternalAlloc(GCHandle owner, object? value, GCHandleType type);
}
