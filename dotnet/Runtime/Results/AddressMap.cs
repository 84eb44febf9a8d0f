using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Has a place for each address at which a kernel can allocate. Objects that are reached in turn mostly lie together, so
/// this is several times faster than hashing each.
/// </summary>
internal sealed class AddressMap
{
    /// <summary>No two allocations start within the same 16 bytes.</summary>
    const int GrainBits = 4, PageBits = 12, PlacesInPage = 1 << PageBits - GrainBits;

    // As a struct, so that taking its address needs no check of the array's type.
    struct Place
    {
        public object? Value;
    }

    readonly Dictionary<nint, Place[]?> pages = [];
    Place[] last = [];
    nint lastNumber = -1;

    public ref object? this[IntPtr address]
    {
        [MethodImpl(Call.Inline)]
        get
        {
            if (address >>> PageBits != lastNumber) TurnTo(address >>> PageBits);
            return ref last[address >> GrainBits & PlacesInPage - 1].Value;
        }
    }

    [MethodImpl(Call.Hot)]
    void TurnTo(nint number)
    {
        last = CollectionsMarshal.GetValueRefOrAddDefault(pages, number, out _) ??= new Place[PlacesInPage];
        lastNumber = number;
    }
}
