using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

internal enum NodeKind : byte
{
    Object,
    /// <summary>An array with an image in the pack.</summary>
    PackedArray,
    /// <summary>A plain array that has room on the device, but no image.</summary>
    LargeArray,
    /// <summary>A plain array that the CPU flavor uses in place.</summary>
    PinnedArray,
    /// <summary>A resident array. On the CPU flavor, its host copy is another node.</summary>
    Resident,
}

/// <summary>The indirect ways in which a call on a GPU reaches a resident array.</summary>
[Flags]
internal enum Routes : byte
{
    None = 0,
    /// <summary>By an address in its device copy, which must therefore stay where it is.</summary>
    DevicePointer = 1,
    /// <summary>By its host copy, which is then sent and copied back as an ordinary array is.</summary>
    HostCopy = 2,
}

/// <summary>An object or array that a call sends.</summary>
internal struct Node
{
    public object Value;
    public NodeKind Kind;
    public Routes Routes;
    public Access Access;
    public Place Place;
    public long Bytes;
    /// <summary>For a large array that only <c>Memory&lt;T&gt;</c>s reach, the elements that they cover. Null for all.</summary>
    public (int From, int To)? Part;
    /// <summary>For a large array: whether only its changes are stored, and then where its copy from before lies.</summary>
    public bool IsCompared;
    public IntPtr Original;
    /// <summary>For an array with an image: whether it is streamed if it can be. It then has a chunk to itself.</summary>
    public bool IsStreamed;
    public ClassLayout? Class;
    public Layout? Element;
    /// <summary>On the CPU flavor, the resident array whose host copy this is.</summary>
    public ResidentArray? Resident;
    public GCHandle Pin;
    /// <summary>For an array, where the first reference to it was written.</summary>
    public IntPtr Reference;
    /// <summary>
    /// How it was first reached, for messages: a node, or the complement of an argument's index, and a field.
    /// </summary>
    public int Parent;
    public string Field;
    /// <summary>
    /// Itself if it is among the call's first nodes, and else its parent's. A group's members have the same, so their
    /// leader's path is also theirs in its first steps and its last.
    /// </summary>
    public int Origin;
}

/// <summary>
/// A call's nodes, found by reference or by the kernel's address. It keeps its storage between calls, unless that is
/// large.
/// </summary>
internal sealed partial class NodeTable
{
    // Most calls have a few nodes, which a scan finds sooner than a hash does.
    const int MaxScanned = 8, MaxIdleCapacity = 1 << 16;

    Node[] nodes = new Node[16];
    Dictionary<object, int> byValue = new(ReferenceEqualityComparer.Instance);
    Dictionary<IntPtr, int> byAddress = [];

    public int Count { get; private set; }

    /// <summary>Valid until the next <see cref="Add"/>.</summary>
    public ref Node this[int index] => ref nodes[index];

    public Span<Node> All => nodes.AsSpan(0, Count);

    [MethodImpl(Call.Inline)]
    public int Add(object value, NodeKind kind)
    {
        if (Count == nodes.Length) Array.Resize(ref nodes, 2 * Count);
        ref Node node = ref nodes[Count];
        (node.Value, node.Kind) = (value, kind);
        if (isMapped) map!.SlotOf(value) = Count + 1;
        return Count++;
    }

    /// <summary>During the walk, a group's member gets a node by being looked for.</summary>
    [MethodImpl(Call.Inline)]
    public int Find(object value)
    {
        if (isMapped) return FindInMap(value);
        if (Count > MaxScanned) return FindByHash(value);
        for (int i = 0; i < Count; i++)
            if (nodes[i].Value == value) return i;
        return -1;
    }

    [MethodImpl(Call.Hot)]
    int FindByHash(object value)
    {
        for (int i = byValue.Count; i < Count; i++) byValue.Add(nodes[i].Value, i);
        return byValue.TryGetValue(value, out int index) ? index : -1;
    }

    /// <summary>Call it only after the last <see cref="Add"/>.</summary>
    public int FindAddress(IntPtr address)
    {
        if (byAddress.Count == 0)
            for (int i = 0; i < Count; i++) byAddress[nodes[i].Place.Address] = i;
        return byAddress.TryGetValue(address, out int index) ? index : -1;
    }

    [MethodImpl(Call.Hot)]
    public void Reset()
    {
        if (IsInBulk) ResetGroups();
        foreach (ref Node node in All)
        {
            if (node.Pin.IsAllocated) node.Pin.Free();
            node = default;
        }
        if (nodes.Length > MaxIdleCapacity)
            (nodes, byValue, byAddress) = (new Node[16], new(ReferenceEqualityComparer.Instance), []);
        if (byValue.Count > 0) byValue.Clear();
        if (byAddress.Count > 0) byAddress.Clear();
        Count = 0;
    }
}
