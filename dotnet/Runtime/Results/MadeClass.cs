using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>A class, or a boxed type, whose objects a kernel may leave for the host.</summary>
internal sealed class MadeClass(Satellite satellite, ClassEntry entry)
{
    public readonly ClassEntry Entry = entry;
    public readonly Type Type = satellite.TypeNamed(entry.Name);

    volatile Member[]? members;

    /// <summary>The fields that a kernel can have set, once <see cref="New"/> has been called.</summary>
    public Member[] Members => members!;

    /// <summary>Likewise, whether one of those can lead to another object.</summary>
    public bool HoldsReferences { get; private set; }

    /// <summary>If it is the box that makes an array an interface, the array's layout.</summary>
    public Layout? BoxedArray { get; } =
        satellite.FindType(entry.Name) is { IsArray: true } array ? satellite.LayoutOf(entry.Boxed!.Type, array) : null;

    /// <summary>An object whose fields are zero. Its constructor has run in the kernel.</summary>
    [MethodImpl(Call.Hot)]
    public object New()
    {
        object instance = RuntimeHelpers.GetUninitializedObject(Type);
        if (members != null) return instance;
        Member[] found = Describe(instance);
        HoldsReferences = Array.Exists(found, static member => member.Layout.HoldsReferences);
        members = found;
        return instance;
    }

    Member[] Describe(object instance)
    {
        if (Entry.Boxed is { } boxed) return [new Member("", Layout.OfField(satellite, boxed, Type), 0, boxed.Offset)];
        return [.. Entry.Fields(satellite.Manifest).Select(item =>
        {
            FieldInfo field = Layout.FieldOf(satellite.TypeNamed(item.Owner), item.Name);
            Layout layout = Layout.OfField(satellite, item, field.FieldType);
            return new Member(Layout.SourceName(field), layout, Layout.ManagedOffset(field, instance), item.Offset);
        })];
    }
}
