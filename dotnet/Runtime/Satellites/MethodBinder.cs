using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Finds the methods that a manifest names. It goes by name and signature, because tools that rewrite an assembly, as
/// for code coverage, keep its module id but give its methods other tokens.
/// </summary>
internal sealed class MethodBinder(Satellite satellite)
{
    bool? tokensHold;

    public MethodInfo? Find(MemberEntry entry)
    {
        if (satellite.FindType(entry.Owner) is not { } owner) return null;
        if (NameOf(entry) is not { } name) return FindByToken(entry, owner);

        MethodInfo[] namesakes = Instances(entry, owner, method => method.Name == name);
        // A type of .NET may have lost the overload, since it need not be the build that was compiled.
        if (namesakes is [var only] && satellite.WasCompiledFrom(owner.Assembly)) return only;
        MethodInfo[] fitting = Array.FindAll(namesakes, method => HasSignature(entry, method));
        return entry.Member == null && fitting.Length > 1
            ? FindByToken(entry, owner)
            : fitting.ElementAtOrDefault(entry.Overload);
    }

    /// <summary>The entry that names a method.</summary>
    public MemberEntry? Match(MemberEntry[] entries, MethodInfo method)
    {
        // A dynamic method has no owner.
        if (method.DeclaringType is not { } owner) return null;
        return Array.Find(entries, entry => !entry.IsClass && (entry.Member ?? method.Name) == method.Name
            && satellite.FindType(entry.Owner) == owner
            && Find(entry) is { } found && found.HasSameMetadataDefinitionAs(method)
            && found.GetGenericArguments().SequenceEqual(method.GetGenericArguments()));
    }

    /// <summary>Null in the satellites of hybridizer 0.1.0, for a method that is no entry point.</summary>
    static string? NameOf(MemberEntry entry) => entry.Member ?? (entry as KernelEntry)?.Name;

    /// <summary>The owner's methods that pass a test, as declared, and with the entry's type arguments.</summary>
    MethodInfo[] Instances(MemberEntry entry, Type owner, Predicate<MethodInfo> isWanted)
    {
        MethodInfo[] methods = Array.FindAll(owner.GetMethods(Satellite.Declared),
            method => isWanted(method) && method.GetGenericArguments().Length == entry.TypeArguments.Length);
        // A NativeAOT program has no tokens.
        if (methods.Length > 1 && methods[0].HasMetadataToken()) Array.Sort(methods, (a, b) => a.MetadataToken.CompareTo(b.MetadataToken));
        if (entry.TypeArguments.Length == 0) return methods;

        var instances = new List<MethodInfo>();
        foreach (MethodInfo open in methods)
        {
            try
            {
                instances.Add(open.MakeGenericMethod(Array.ConvertAll(entry.TypeArguments, satellite.TypeNamed)));
            }
            catch (ArgumentException)
            {
                // An overload with other constraints.
            }
        }
        return [.. instances];
    }

    bool HasSignature(MemberEntry entry, MethodInfo method)
    {
        IEnumerable<Type> types = method.GetParameters().Select(p => p.ParameterType).Prepend(method.ReturnType);
        IEnumerable<Type?> wanted = entry is KernelEntry { Member: null } kernel
            ? kernel.Arguments.Where(a => a.Source == ArgumentSource.Parameter).Select(TypeOf).Prepend(typeof(void))
            : entry.Signature.Select(satellite.FindType);
        // A function pointer's type has no name.
        return wanted.SequenceEqual(types.Select(type => type.IsFunctionPointer ? typeof(IntPtr) : type));
    }

    Type? TypeOf(ArgumentEntry argument)
    {
        Type? type = satellite.FindType(satellite.Manifest.Types[argument.Type].Name);
        return argument.ByRef ? type?.MakeByRefType() : type;
    }

    MethodInfo? FindByToken(MemberEntry entry, Type owner)
    {
        Manifest manifest = satellite.Manifest;
        tokensHold ??= manifest.Methods.Concat(manifest.Kernels).All(TokenHolds);
        return tokensHold.Value
            ? Instances(entry, owner, method => method.MetadataToken == entry.Token).FirstOrDefault()
            : throw new InvalidOperationException(
                $"The satellite '{satellite.Path}' knows the methods of {owner} by their numbers, which a tool has" +
                " changed since, as those for code coverage do. Rebuild it with the current hybridizer.");
    }

    bool TokenHolds(MemberEntry entry) =>
        entry.Member != null || satellite.FindType(entry.Owner) is not { } owner
        || Array.Exists(owner.GetMethods(Satellite.Declared),
            method => method.MetadataToken == entry.Token && (NameOf(entry) ?? method.Name) == method.Name);
}
