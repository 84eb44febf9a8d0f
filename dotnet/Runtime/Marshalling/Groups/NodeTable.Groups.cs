using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Identity in a call that has groups. The map has, for each object, a node's index plus one or a member's negative
// slot.
internal sealed partial class NodeTable
{
    public readonly GroupTable Groups = new();

    ObjectMap? map;
    /// <summary>From the first <see cref="UseMap"/> to the end of the walk.</summary>
    bool isMapped;
    int staleWalks;
    bool hasSingledOutLongRow;

    /// <summary>
    /// A long row has no image to share with a node. If one needs a node, the walk is repeated with this set.
    /// </summary>
    public bool AvoidsLongRows { get; private set; }

    /// <summary>Whether the call has used the map.</summary>
    public bool IsInBulk { get; private set; }

    [MethodImpl(Call.Inline)]
    public ObjectMap UseMap() => isMapped ? map! : OpenMap();

    ObjectMap OpenMap()
    {
        (map ??= new ObjectMap()).Open(staleWalks);
        isMapped = IsInBulk = true;
        hasSingledOutLongRow = false;
        for (int i = 0; i < Count; i++) map.SlotOf(nodes[i].Value) = i + 1;
        return map;
    }

    [MethodImpl(Call.Hot)]
    int FindInMap(object value)
    {
        int slot = map!.SlotOf(value);
        if (slot >= 0) return slot > 0 && nodes[slot - 1].Value == value ? slot - 1 : -1;
        Group group = Groups.Decode(slot, out int position);
        if (group.Members[position] != value) return -1;

        // The node shares the member's image, and can be given more access than the group has.
        hasSingledOutLongRow |= group.Family.Kind == GroupKind.LongRows;
        Node node = NodeFor(group, position);
        int index = Add(value, node.Kind);
        nodes[index] = node;
        return index;
    }

    /// <summary>A member as a node, which is not in the table.</summary>
    public Node NodeFor(Group group, int position)
    {
        ref Node leader = ref nodes[group.Family.Leader];
        return new Node
        {
            Value = group.Members[position],
            Kind = leader.Kind,
            Access = group.Family.Access,
            Place = group.PlaceOf(position),
            Bytes = group.BytesOf(group.Members[position]),
            Class = leader.Class,
            Element = leader.Element,
            Parent = leader.Parent,
            Origin = leader.Origin,
            Field = leader.Field,
        };
    }

    /// <summary>
    /// Gives false if it has to be repeated, as when the collector has moved an object that may now be listed twice.
    /// </summary>
    [MethodImpl(Call.Inline)]
    public bool TryEndWalk() => !isMapped || TryCloseMap();

    bool TryCloseMap()
    {
        bool isRight = !map!.MayBeStale || IsAllInPlace();
        map.Close();
        (isMapped, staleWalks) = (false, isRight ? 0 : staleWalks + 1);
        AvoidsLongRows = hasSingledOutLongRow || AvoidsLongRows && !isRight;
        return isRight && !hasSingledOutLongRow;
    }

    // An object that is listed twice has only one slot now, which cannot stand for both.
    [MethodImpl(Call.Hot)]
    bool IsAllInPlace()
    {
        for (int i = 0; i < Count; i++)
            if (map!.SlotOf(nodes[i].Value) != i + 1) return false;
        foreach (Group group in Groups.All)
            for (int i = 0; i < group.Count; i++)
            {
                int slot = map!.SlotOf(group.Members[i]);
                if (slot != group.SlotOf(i) && (slot <= 0 || nodes[slot - 1].Place.Address != group.AddressOf(i)))
                    return false;
            }
        return true;
    }

    void ResetGroups()
    {
        map!.Close();
        Groups.Reset();
        isMapped = IsInBulk = false;
    }
}
