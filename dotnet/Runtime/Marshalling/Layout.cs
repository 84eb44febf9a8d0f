using System.Collections.Concurrent;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A field, at <paramref name="Managed"/> in .NET's layout and at <paramref name="Offset"/> in the kernel's.
/// </summary>
internal sealed record Member(string Name, Layout Layout, int Managed, int Offset)
{
    /// <summary>For a class's field: whether the kernel may store to it, and to the arrays that it holds.</summary>
    public bool Assigns, Writes;
    /// <summary>See <see cref="Access.Follows"/>.</summary>
    public bool IsFollowed;

    /// <summary>The field's access, given that of the value that holds it.</summary>
    public Access AccessWithin(Access outer) => outer & ~Access.Follows | (IsFollowed ? Access.Follows : 0);
}

/// <summary>A type as .NET lays it out, beside the same type as the manifest does.</summary>
internal sealed class Layout
{
    // Since .NET 9. The generic method that serves before that cannot be instantiated in a NativeAOT program.
    static readonly Func<RuntimeTypeHandle, int>? SizeByHandle =
        typeof(RuntimeHelpers).GetMethod("SizeOf", [typeof(RuntimeTypeHandle)])?.CreateDelegate<Func<RuntimeTypeHandle, int>>();

    public readonly TypeKind Kind;
    public readonly Type Type;
    public readonly int Size, Align, ManagedSize, Rank;
    /// <summary>Whether the two layouts are the same bytes.</summary>
    public readonly bool IsPlain;
    public readonly bool HoldsReferences;
    public readonly Member[] Members = [];
    /// <summary>For a plain layout, its pieces in order (see <see cref="Changes.FieldSizesOf"/>).</summary>
    public readonly byte[] FieldSizes = [];
    /// <summary>The size of every piece, or 0 if they differ.</summary>
    public readonly int CommonFieldSize;
    /// <summary>Whether a field, at any depth, is one that kernels use as an address.</summary>
    public readonly bool HasFollowedField;
    /// <summary>Whether it has such a field, or is or holds a pointer.</summary>
    public readonly bool HoldsAddresses;
    /// <summary>For a pointer: whether it leads to more addresses.</summary>
    public readonly bool PointsToAddresses;
    /// <summary>For a pointer to a primitive, that type's size. Otherwise 1.</summary>
    public readonly int PointeeAlign = 1;
    /// <summary>For an array: whether it ends in its <see cref="NarrowerType"/>.</summary>
    public readonly bool IsCovariant;
    /// <summary>Whether it is an array, a start and a length, and whether it hides the rest of that array.</summary>
    public readonly bool IsSlice, IsMemory;

    readonly Satellite satellite;
    readonly int elementIndex;
    readonly FieldEntry? unread;
    Layout? element;
    Shape? shape;
    ConcurrentDictionary<Type, long>? narrowerTypes;

    public Layout(Satellite satellite, TypeEntry entry, Type type)
    {
        (this.satellite, elementIndex) = (satellite, entry.Element);
        (Kind, Type, Size, Align, Rank) = (entry.Kind, type, entry.Size, entry.Align, entry.Rank);
        (ManagedSize, IsCovariant) = (SizeOf(type), entry.IsCovariant);
        HoldsReferences = HasReferences(type);
        if (Size != ManagedSize && VectorWidth.Decides(type)) VectorWidth.Require(8 * Size, satellite);
        if (Kind == TypeKind.Struct && type.IsValueType)
        {
            Members = [.. entry.Fields.SelectMany(MembersOf)];
            IsPlain = !HoldsReferences && Size == ManagedSize
                && Members.All(m => m.Layout.IsPlain && m.Managed == m.Offset);
            bool maySlice = type.IsGenericType && Members is [{ Layout.Kind: TypeKind.Array }, _, _];
            Type? generic = maySlice ? type.GetGenericTypeDefinition() : null;
            IsMemory = generic == typeof(Memory<>) || generic == typeof(ReadOnlyMemory<>);
            IsSlice = IsMemory || generic == typeof(ArraySegment<>);
        }
        else
        {
            IsPlain = Kind is TypeKind.Primitive or TypeKind.Pointer;
            bool isReference = HoldsReferences && !type.IsValueType;
            if (IsPlain ? HoldsReferences || Size != ManagedSize : !isReference || Kind == TypeKind.Struct)
                throw new NotSupportedException(
                    $"{type} cannot be passed to a kernel, which takes it as a {Kind} of {Size} bytes.");
        }
        if (IsPlain)
        {
            FieldSizes = Kind == TypeKind.Struct || Size > 8 ? Changes.FieldSizesOf(Size, Members) : [(byte)Size];
            CommonFieldSize = FieldSizes.AsSpan().ContainsAnyExcept(FieldSizes[0]) ? 0 : FieldSizes[0];
        }
        HasFollowedField = Members.Any(m => m.IsFollowed || m.Layout.HasFollowedField);
        HoldsAddresses = Kind == TypeKind.Pointer || Members.Any(m => m.IsFollowed || m.Layout.HoldsAddresses);
        if (type.IsPointer && type.GetElementType() is { } pointee)
            (PointsToAddresses, PointeeAlign) = (MayHoldAddresses(pointee), pointee.IsPrimitive ? SizeOf(pointee) : 1);
    }

    Layout(Satellite satellite, FieldEntry field, Type type)
    {
        TypeEntry entry = satellite.Manifest.Types[field.Type];
        (this.satellite, unread) = (satellite, field.IsOpaque ? null : field);
        (Kind, Type, Size, Align) = (TypeKind.Opaque, type, entry.Size, entry.Align);
        (ManagedSize, HoldsReferences) = (SizeOf(type), true);
    }

    public static Layout OfField(Satellite satellite, FieldEntry field, Type type)
    {
        // A Memory<T> declares an object where a kernel has an array.
        if (type == typeof(object) && satellite.Manifest.Types[field.Type] is { Kind: TypeKind.Array } array)
            type = satellite.TypeNamed(array.Name);
        return field.IsUnread || field.IsOpaque ? new Layout(satellite, field, type) : satellite.LayoutOf(field.Type, type);
    }

    /// <summary>For an opaque field, the layout of what a kernel may store there. Null if nothing can come back.</summary>
    public Layout? Stored => unread == null ? null : satellite.LayoutOf(unread.Type, Type);

    /// <summary>How deep its structs go, which tells a struct from its only field.</summary>
    public int Nesting => Members.Length == 0 ? 0 : 1 + Members.Max(member => member.Layout.Nesting);

    // Found late, because a struct can hold an array of itself.
    public Layout Element => element ??= satellite.LayoutOf(elementIndex, ElementTypeOf(Type)!);

    /// <summary>As the element of an array.</summary>
    public Shape Shape => shape ??= new Shape(this);

    /// <summary>0 for an array of exactly this type. Otherwise its element's class id, or a number that passes any check.</summary>
    public long NarrowerType(Array array) => array.GetType() == Type ? 0 : (narrowerTypes ??= new()).GetOrAdd(
        array.GetType().GetElementType()!, static (type, from) => from.FindClass(type)?.Id ?? int.MaxValue, satellite);

    /// <summary>The element type of an array or resident array, or null for any other type.</summary>
    public static Type? ElementTypeOf(Type type)
    {
        if (type.IsArray) return type.GetElementType();
        for (Type? level = type; level != null; level = level.BaseType)
            if (level.BaseType == typeof(ResidentArray)) return level.GenericTypeArguments[0];
        return null;
    }

    /// <summary>Where the kernel has the <paramref name="part"/> that is at a managed offset, or -1.</summary>
    public long OffsetOf(Layout part, long managed)
    {
        if (managed < 0 || managed + part.ManagedSize > ManagedSize) return -1;
        return part == this || IsPlain && part.IsPlain ? managed : OffsetOf(Members, part, managed);
    }

    public static long OffsetOf(Member[] members, Layout part, long managed)
    {
        foreach (Member member in members)
            if (member.Layout.OffsetOf(part, managed - member.Managed) is >= 0 and var offset)
                return member.Offset + offset;
        return -1;
    }

    IEnumerable<Member> MembersOf(FieldEntry entry)
    {
        FieldInfo field = FieldOf(Type, entry.Name);
        Layout layout = OfField(satellite, entry, field.FieldType);
        int managed = ManagedOffset(field, null);
        for (int i = 0; i < entry.Count; i++)
            yield return new Member(
                SourceName(field), layout, managed + i * layout.ManagedSize, entry.Offset + i * layout.Size)
            {
                IsFollowed = entry.Follows,
            };
    }

    public static FieldInfo FieldOf(Type owner, string name) =>
        owner.GetField(name, Satellite.Declared) ?? throw new MissingFieldException(
            $"{owner} has no field '{name}'. Compile the satellite for the .NET version that the application uses.");

    /// <summary>The name that the author wrote, which for a property is inside its backing field's.</summary>
    public static string SourceName(FieldInfo field) =>
        field.Name.StartsWith('<') && field.Name.IndexOf('>') is > 1 and var end ? field.Name[1..end] : field.Name;

    public static int SizeOf(Type type)
    {
        if (type.IsByRefLike)
            throw new NotSupportedException($"{type} is a ref struct, so it cannot cross to a kernel.");
        if (!type.IsValueType) return IntPtr.Size;
        if (SizeByHandle != null) return SizeByHandle(type.TypeHandle);
        return (int)typeof(Unsafe).GetMethod(nameof(Unsafe.SizeOf))!.MakeGenericMethod(type).Invoke(null, null)!;
    }

    public static bool HasReferences(Type type) =>
        !type.IsPointer && !type.IsFunctionPointer && !type.IsPrimitive
        && (!type.IsValueType || type.GetFields(Satellite.Declared).Any(field => !field.IsStatic && HasReferences(field.FieldType)));

    static bool MayHoldAddresses(Type type) =>
        type.IsPointer || type == typeof(IntPtr) || type == typeof(UIntPtr) || type.IsValueType && !type.IsPrimitive
            && type.GetFields(Satellite.Declared).Any(field => !field.IsStatic && MayHoldAddresses(field.FieldType));

    /// <summary>A field's offset in a struct, or in <paramref name="instance"/>.</summary>
    public static int ManagedOffset(FieldInfo field, object? instance) => FieldOffsets.Of(field, instance);
}
