using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The image of a class, with only the fields that one kernel uses.</summary>
internal sealed unsafe class ClassLayout
{
    public const int StringLengthOffset = 8, StringUnitsOffset = 12;

    public readonly ClassEntry Entry;
    public readonly Member[] Members;
    public readonly bool IsAssigned, HoldsReferences, AssignsReferences;
    /// <summary>The fields that the kernel uses and may assign, and where the last ends, in .NET's layout.</summary>
    public readonly Parts Parts;
    public readonly int ManagedEnd;

    Shape? shape;

    public ClassLayout(CompiledKernel kernel, ClassEntry entry, object instance)
    {
        Entry = entry;
        Satellite satellite = kernel.Satellite;
        var uses = kernel.Entry.Fields.ToLookup(use => use.Id);
        var members = new List<Member>();
        if (entry.Boxed is { } boxed)
        {
            // Without an id, the manifest does not say whether a method changes the box in place.
            Layout value = satellite.LayoutOf(boxed.Type, instance.GetType());
            members.Add(new Member("", value, 0, boxed.Offset)
            {
                Assigns = boxed.HasId ? uses[boxed.Id].Any(use => use.Assigns) : IsMutableStruct(value),
                Writes = !boxed.HasId || uses[boxed.Id].Any(use => use.Writes),
                IsFollowed = boxed.Follows,
            });
        }
        else if (!entry.IsString)
            foreach (FieldEntry item in entry.Fields(satellite.Manifest).Where(item => uses.Contains(item.Id)))
            {
                var field = Layout.FieldOf(satellite.TypeNamed(item.Owner), item.Name);
                Layout layout = satellite.LayoutOf(item.Type, field.FieldType);
                int managed = Layout.ManagedOffset(field, instance);
                members.Add(new Member(Layout.SourceName(field), layout, managed, item.Offset)
                {
                    Assigns = uses[item.Id].Any(use => use.Assigns),
                    Writes = uses[item.Id].Any(use => use.Writes),
                    IsFollowed = item.Follows,
                });
            }
        Members = [.. members];
        foreach (Member member in members)
        {
            IsAssigned |= member.Assigns;
            HoldsReferences |= member.Layout.HoldsReferences;
            AssignsReferences |= member.Assigns && member.Layout.HoldsReferences;
            Parts |= Parts.Of(member.Managed, member.Layout.ManagedSize, member.Assigns);
            ManagedEnd = Math.Max(ManagedEnd, member.Managed + member.Layout.ManagedSize);
        }
    }

    public Shape Shape => shape ??= new Shape(Members, isClass: true);

    /// <summary>The size of a string's image.</summary>
    public static long BytesOf(int length) => StringUnitsOffset + 2L * (length + 1);

    public long BytesOf(object instance) => instance is string text ? BytesOf(text.Length) : Entry.Size;

    /// <summary>Writes all of an image but the members.</summary>
    [MethodImpl(Call.Inline)]
    public void WriteHeader(object instance, byte* image)
    {
        if (instance is string text) WriteString(text, image);
        else *(long*)image = Entry.Id;
    }

    [MethodImpl(Call.Inline)]
    public void WriteString(string text, byte* image)
    {
        *(long*)image = Entry.Id;
        *(int*)(image + StringLengthOffset) = text.Length;
        var units = (char*)(image + StringUnitsOffset);
        text.CopyTo(new Span<char>(units, text.Length));
        units[text.Length] = '\0';
    }

    // Even with only readonly fields, a method can assign `this`.
    static bool IsMutableStruct(Layout value) =>
        value.Members.Length > 0
        && !value.Type.CustomAttributes.Any(a => a.AttributeType.Name == "IsReadOnlyAttribute");
}
