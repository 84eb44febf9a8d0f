namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The object that holds an array for a kernel which takes it as an <c>IReadOnlyList&lt;T&gt;</c> or the like.</summary>
internal sealed record ArrayBox(ClassEntry Entry, Layout Array, Access Access)
{
    /// <summary>The narrowest box for an array that is a <paramref name="declared"/>, or null.</summary>
    public static ArrayBox? Find(CompiledKernel kernel, Type array, Type declared)
    {
        Satellite satellite = kernel.Satellite;
        (ClassEntry Entry, Type Type)? best = null;
        foreach (ClassEntry entry in satellite.Manifest.Classes)
            if (entry.Boxed != null && satellite.FindType(entry.Name) is { IsArray: true } type
                && array.IsAssignableTo(type) && type.IsAssignableTo(declared)
                && (best == null || best.Value.Type != array && type.IsAssignableTo(best.Value.Type)))
                best = (entry, type);
        if (best is not ({ Boxed: { } boxed } found, var held)) return null;
        bool writes = kernel.Entry.Fields.Any(use => use.Id == boxed.Id && use.Writes);
        return new ArrayBox(found, satellite.LayoutOf(boxed.Type, held), Access.Upload | (writes ? Access.Writes : 0));
    }
}
