using System.Collections.Concurrent;
using System.Reflection;
using System.Runtime.InteropServices;
using System.Text.Json;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A loaded satellite, which ties the names in its manifest to this process's types. It is never unloaded.
/// </summary>
internal sealed unsafe class Satellite
{
    public const BindingFlags Declared = BindingFlags.DeclaredOnly | BindingFlags.Public | BindingFlags.NonPublic
        | BindingFlags.Instance | BindingFlags.Static;

    static readonly Dictionary<string, Satellite> loaded = [];

    public readonly string Path;
    public readonly Manifest Manifest;
    public readonly HybridizerFlavor Flavor;

    readonly IntPtr library;
    readonly Dictionary<string, Assembly> assemblies = [];
    readonly ConcurrentDictionary<string, Type?> types = [];
    readonly ConcurrentDictionary<(int, Type), Layout> layouts = [];
    readonly ConcurrentDictionary<MethodInfo, long> methodIds = [];
    readonly ConcurrentDictionary<KernelEntry, CompiledKernel> kernels = [];
    readonly ConcurrentDictionary<(Type, bool), EntryPoints> entryPoints = [];
    readonly ConcurrentDictionary<(string, Type, Type?), IntPtr> collectives = [];

    Satellite(string path, IntPtr library)
    {
        (Path, this.library) = (path, library);
        if (!NativeLibrary.TryGetExport(library, "hybridizer_manifest", out IntPtr export))
            throw new BadImageFormatException(
                $"'{path}' has no manifest, so it is not a satellite for this runtime. Rebuild it with hybridizer" +
                " from an application that references this runtime.", path);
        try
        {
            using var document = JsonDocument.Parse(Marshal.PtrToStringUTF8(((delegate* unmanaged<IntPtr>)export)())!);
            var json = new Json(document.RootElement);
            if (json.Int("version") > Manifest.NewestVersion)
                throw new NotSupportedException(
                    $"'{path}' is from hybridizer {json.Text("compiler")}, which is newer than this runtime." +
                    " Update Hybridizer.Runtime.CUDAImports.");
            Manifest = new Manifest(json);
            Flavor = Enum.Parse<HybridizerFlavor>(Manifest.Flavor);
        }
        catch (Exception error)
            when (error is JsonException or FormatException or ArgumentException or InvalidOperationException)
        {
            throw new BadImageFormatException(
                $"The manifest of '{path}' is damaged. Rebuild the satellite.", path, error);
        }
        foreach (var (name, mvid) in Manifest.Assemblies) BindAssembly(name, mvid);
    }

    public static Satellite Load(string path)
    {
        lock (loaded)
        {
            if (loaded.TryGetValue(path, out Satellite? known)) return known;
            IntPtr library = NativeLibrary.Load(path);
            try
            {
                return loaded[path] = new Satellite(path, library);
            }
            catch
            {
                NativeLibrary.Free(library);
                throw;
            }
        }
    }

    void BindAssembly(string name, Guid mvid)
    {
        Assembly[] candidates = Array.FindAll(AppDomain.CurrentDomain.GetAssemblies(), a => a.GetName().Name == name);
        if (candidates.Length == 0 && TryLoad(new AssemblyName { Name = name }) is { } assembly)
            candidates = [assembly];
        // A satellite can also hold the kernels of assemblies that this application does not use.
        if (candidates.Length == 0) return;
        assemblies[name] = Array.Find(candidates, a => a.ManifestModule.ModuleVersionId == mvid)
            ?? throw new InvalidOperationException(
                $"The satellite '{Path}' is stale: it was compiled from another build of {name}. Rebuild it.");
    }

    static Assembly? TryLoad(AssemblyName name)
    {
        try
        {
            return Assembly.Load(name);
        }
        catch (IOException)
        {
            return null;
        }
    }

    public IntPtr Export(string symbol) => NativeLibrary.GetExport(library, symbol);

    public Type? FindType(string name) => types.GetOrAdd(name, static (name, self) =>
        Type.GetType(
            name, assembly => self.assemblies.GetValueOrDefault(assembly.Name!) ?? TryLoad(assembly), null), this);

    public Type TypeNamed(string name) =>
        FindType(name)
            ?? throw new TypeLoadException($"The satellite '{Path}' needs the type '{name}', which was not found.");

    public MethodInfo? FindMethod(MemberEntry entry)
    {
        foreach (MethodInfo open in FindType(entry.Owner)?.GetMethods(Declared) ?? [])
        {
            if (!IsNamed(entry, open) || open.GetGenericArguments().Length != entry.TypeArguments.Length) continue;
            MethodInfo method;
            try
            {
                Type[] arguments = Array.ConvertAll(entry.TypeArguments, TypeNamed);
                method = arguments.Length == 0 ? open : open.MakeGenericMethod(arguments);
            }
            catch (ArgumentException)
            {
                continue; // An overload with other constraints.
            }
            if (HasSignature(entry, method)) return method;
        }
        return null;
    }

    static bool IsNamed(MemberEntry entry, MethodInfo method) =>
        entry.Member == null ? entry.Token == method.MetadataToken : entry.Member == method.Name;

    bool HasSignature(MemberEntry entry, MethodInfo method) =>
        entry.Member == null || entry.Signature.Select(FindType)
            .SequenceEqual(method.GetParameters().Select(p => p.ParameterType).Prepend(method.ReturnType));

    /// <summary>The id of a method that a delegate can point to.</summary>
    public bool TryGetMethodId(MethodInfo method, out long id)
    {
        if (methodIds.TryGetValue(method, out id)) return true;
        if (Match(Manifest.Methods, method) is not { } entry) return false;
        methodIds[method] = id = entry.Id;
        return true;
    }

    public MethodInfo? MethodWithId(long id) =>
        Array.Find(Manifest.Methods, m => m.Id == id) is { } entry ? FindMethod(entry) : null;

    public ClassEntry? FindClass(Type type) => Array.Find(Manifest.Classes, entry => FindType(entry.Name) == type);

    public string? WhyRefused(MethodInfo method) => Match(Manifest.Refused, method)?.Reason;

    public string? WhyRefused(Type type) =>
        Array.Find(Manifest.Refused, entry => entry.Token == 0 && FindType(entry.Owner) == type)?.Reason;

    MemberEntry? Match(MemberEntry[] entries, MethodInfo method)
    {
        // A dynamic method has neither owner nor token.
        if (method.DeclaringType is not { } owner) return null;
        return Array.Find(entries, entry => IsNamed(entry, method) && FindType(entry.Owner) == owner
            && entry.TypeArguments.Select(FindType).SequenceEqual(method.GetGenericArguments())
            && HasSignature(entry, method));
    }

    public Layout LayoutOf(int index, Type type) =>
        layouts.GetOrAdd(
            (index, type), static (key, self) => new Layout(self, self.Manifest.Types[key.Item1], key.Item2), this);

    public CompiledKernel KernelOf(KernelEntry entry, MethodInfo method) =>
        kernels.GetOrAdd(entry, _ => new CompiledKernel(this, entry, method));

    /// <summary>The export of a collective, for the types of its items and of its operator or values, or 0.</summary>
    public IntPtr CollectiveOf(string name, Type item, Type? second) =>
        collectives.GetOrAdd((name, item, second), static (key, self) =>
            self.FindCollective(key.Item1, key.Item3 == null ? [key.Item2] : [key.Item2, key.Item3]), this);

    IntPtr FindCollective(string name, Type[] arguments)
    {
        string shown = $"{name}<{string.Join<Type>(", ", arguments)}>";
        CollectiveEntry? entry = Array.Find(Manifest.Collectives, candidate => candidate.Name == name
            && candidate.Types.Select(index => FindType(Manifest.Types[index].Name)).SequenceEqual(arguments));
        if (entry == null) return 0;
        foreach (var (index, type) in entry.Types.Zip(arguments))
            if (!LayoutOf(index, type).IsPlain)
                throw new ArgumentException($"Cannot run {shown}: the device lays out {type} differently from .NET.");
        return Export(entry.Symbol);
    }

    public EntryPoints EntryPointsOf(Type type, bool hasInstance) =>
        entryPoints.GetOrAdd(
            (type, hasInstance), static (key, self) => new EntryPoints(self, key.Item1, key.Item2), this);
}
