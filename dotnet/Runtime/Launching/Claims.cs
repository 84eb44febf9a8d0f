using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The host data that one call uses, and which of it the call may write.</summary>
internal sealed unsafe partial class Claims
{
    // Most calls have a few claims, which a scan finds sooner than a hash does.
    const int MaxScanned = 16, MaxIdleCapacity = 1 << 16;

    /// <summary>An object or array, whose data lie in its first <paramref name="Extent"/> bytes.</summary>
    readonly record struct Claim(object Value, long Extent, Parts Parts);

    /// <summary>A static field or the target of a <c>ref</c>. The call keeps it pinned.</summary>
    readonly record struct Variable(IntPtr Start, int Bytes, bool Writes);

    Claim[] claims = new Claim[MaxScanned];
    int count;
    readonly List<Variable> variables = [];
    // Built when it is first needed, from the first `indexed` claims.
    Dictionary<object, Parts>? index;
    int indexed;

    public bool IsEmpty => count == 0 && variables.Count == 0 && groups.Count == 0;

    public bool WritesVariables => variables.Exists(static variable => variable.Writes);

    [MethodImpl(Call.Inline)]
    public void Add(object value, long extent, Parts parts)
    {
        if (count == claims.Length) Array.Resize(ref claims, 2 * count);
        claims[count++] = new Claim(value, extent, parts);
    }

    [MethodImpl(Call.Inline)]
    public void Add(ResidentArray? resident, bool writes)
    {
        if (resident != null) Add(resident, 0, Parts.Whole(writes));
    }

    public void AddVariable(byte* start, int bytes, bool writes) =>
        variables.Add(new Variable((IntPtr)start, bytes, writes));

    /// <summary>Adds the objects and arrays that another call may write.</summary>
    public void AddWritten(Claims other)
    {
        foreach (ref Claim claim in other.claims.AsSpan(0, other.count))
            if (claim.Parts.Written != 0) Add(claim.Value, claim.Extent, claim.Parts with { Used = 0 });
        AddWrittenGroups(other);
    }

    [MethodImpl(Call.Inline)]
    public void Clear()
    {
        if (!IsEmpty) ClearAll();
    }

    [MethodImpl(Call.Hot)]
    void ClearAll()
    {
        if (claims.Length > MaxIdleCapacity) claims = new Claim[MaxScanned];
        else claims.AsSpan(0, count).Clear();
        variables.Clear();
        groups.Clear();
        (count, index, indexed) = (0, null, 0);
    }

    /// <summary>Whether either call may write something that the other uses.</summary>
    public bool ConflictsWith(Claims other)
    {
        var (few, many) = count < other.count ? (this, other) : (other, this);
        foreach (ref Claim claim in few.claims.AsSpan(0, few.count))
            if (claim.Parts.ConflictsWith(many.PartsOf(claim.Value))) return true;
        foreach (Variable variable in variables)
            if (other.ConflictsWith(variable)) return true;
        foreach (Variable variable in other.variables)
            if (ConflictsWith(variable)) return true;
        return GroupsConflictWith(other, groupsToo: true) || other.GroupsConflictWith(this, groupsToo: false);
    }

    Parts PartsOf(object value)
    {
        if (count <= MaxScanned)
        {
            Parts parts = default;
            foreach (ref Claim claim in claims.AsSpan(0, count))
                if (claim.Value == value) parts |= claim.Parts;
            return parts;
        }
        index ??= new Dictionary<object, Parts>(count, ReferenceEqualityComparer.Instance);
        for (; indexed < count; indexed++)
            index[claims[indexed].Value] = index.GetValueOrDefault(claims[indexed].Value) | claims[indexed].Parts;
        return index.GetValueOrDefault(value);
    }

    bool ConflictsWith(Variable variable)
    {
        foreach (var (start, bytes, writes) in variables)
        {
            bool overlaps = start < variable.Start + variable.Bytes && variable.Start < start + bytes;
            if (overlaps && (writes || variable.Writes)) return true;
        }
        // Whatever contains the variable is pinned through it, so an object that moves cannot match.
        foreach (ref Claim claim in claims.AsSpan(0, count))
        {
            ref byte first =
                ref claim.Value is Array array ? ref Bytes.OfArray(array) : ref Bytes.OfObject(claim.Value);
            long offset = Unsafe.ByteOffset(ref first, ref *(byte*)variable.Start);
            if ((ulong)offset < (ulong)claim.Extent
                && claim.Parts.ConflictsWith(Parts.Of(offset, variable.Bytes, variable.Writes)))
                return true;
        }
        return GroupsConflictWith(variable);
    }
}

/// <summary>
/// Which parts of an object a call uses and may write, with a bit for each four bytes. The bits repeat after 256 bytes,
/// which at worst makes a call wait that need not.
/// </summary>
internal readonly record struct Parts(ulong Used, ulong Written)
{
    public static Parts Whole(bool writes) => new(ulong.MaxValue, writes ? ulong.MaxValue : 0);

    public static Parts Of(long offset, int bytes, bool writes)
    {
        long first = offset / 4, words = (offset + bytes + 3) / 4 - first;
        ulong bits = words >= 64 ? ulong.MaxValue : ulong.RotateLeft((1UL << (int)words) - 1, (int)(first % 64));
        return new Parts(bits, writes ? bits : 0);
    }

    public static Parts operator |(Parts left, Parts right) =>
        new(left.Used | right.Used, left.Written | right.Written);

    public bool ConflictsWith(Parts other) => (Written & other.Used | Used & other.Written) != 0;
}
