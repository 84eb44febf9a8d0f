using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A small cache of the kernel's addresses for objects, to keep on the stack. It holds references, so an object that
/// the collector moves can only be missed. An entry that is not in use is right for null.
/// </summary>
[InlineArray(Count)]
internal struct RecentObjects
{
    const int Count = 256;

    (object? Value, IntPtr Address) first;

    /// <summary>Takes what a reference held at some time. Objects that lie side by side get different entries.</summary>
    [MethodImpl(Call.Inline)]
    public static int IndexOf(nint reference) => (int)(reference >> 4) & Count - 1;
}
