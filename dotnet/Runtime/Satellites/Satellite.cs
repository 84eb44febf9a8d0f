using System.Collections.Concurrent;
using System.Reflection;
using System.Reflection.Metadata;
using System.Text.Json;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A loaded satellite, which ties the names in its manifest to the types of one load context.
/// </summary>
internal sealed unsafe class Satellite
{
    public const BindingFlags Declared = BindingFlags.DeclaredOnly | BindingFlags.Public | BindingFlags.NonPublic
        | BindingFlags.Instance | BindingFlags.Static;

    public readonly string Path;
    public readonly Manifest Manifest;
    public readonly HybridizerFlavor Flavor;
    public readonly MethodBinder Methods;
    public readonly SatelliteCode Code;
    public readonly SatelliteScope Scope;

    readonly Dictionary<string, Assembly> assemblies = [];
    readonly ConcurrentDictionary<string, Type?> types = [];
    readonly ConcurrentDictionary<(int, Type), Layout> layouts = [];
    readonly ConcurrentDictionary<MethodInfo, long> methodIds = [];
    readonly ConcurrentDictionary<KernelEntry, CompiledKernel> kernels = [];
    readonly ConcurrentDictionary<(Type, bool), EntryPoints> entryPoints = [];
    readonly ConcurrentDictionary<(string, Type, Type?), CollectiveLauncher?> collectives = [];
    /// <summary>A method that the kernels were compiled from, and that Hot Reload has changed since.</summary>
    volatile MethodBase? edited;
    MadeTable? made;

    public Satellite(string path, SatelliteCode code, SatelliteScope scope)
    {
        (Path, Code, Scope, Methods) = (path, code, scope, new MethodBinder(this));
        if (code.Manifest is not { } manifest)
            throw new BadImageFormatException(
                $"'{path}' has no manifest, so it is not a satellite for this runtime. Rebuild it with hybridizer" +
                " from an application that references this runtime.", path);
        try
        {
            using var document = JsonDocument.Parse(manifest);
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
        foreach (AssemblyEntry entry in Manifest.Assemblies) BindAssembly(entry.Name, entry.Mvid);
        LookForEdits();
        if (Flavor == HybridizerFlavor.CUDA && Array.Exists(Manifest.Kernels, kernel => kernel.Plan != null))
            Warmup.Start();
    }

    /// <summary>One of the application's, as opposed to a plug-in's.</summary>
    public static Satellite Load(string path) => SatelliteScope.Application.Load(path);

    /// <summary>This satellite, or for a plug-in's own copy of one of its assemblies, the same file as tied to that plug-in.</summary>
    public Satellite For(Assembly assembly) =>
        !WasCompiledFrom(assembly) && SatelliteScope.Of(assembly) is var other && other != Scope
        && Array.Exists(Manifest.Assemblies, entry => entry.Name == assembly.GetName().Name)
            ? other.Load(Path)
            : this;

    void BindAssembly(string name, Guid mvid)
    {
        // A satellite can also hold the kernels of assemblies that this application does not use.
        if (Scope.Find(name, mvid) is not { } assembly) return;
        assemblies[name] = assembly.ManifestModule.ModuleVersionId == mvid ? assembly : throw new InvalidOperationException(
            $"The satellite '{Path}' is stale: it was compiled from another build of {name}. Rebuild it." +
            " Trimming also makes another build, so publish with PublishTrimmed set to false.");
    }

    public bool WasCompiledFrom(Assembly assembly) => assemblies.ContainsValue(assembly);

    /// <summary>Those that it was compiled from, and that the application has.</summary>
    public IEnumerable<Assembly> Assemblies => assemblies.Values;

    public void LookForEdits()
    {
        if (!MetadataUpdater.IsSupported) return;
        edited = Manifest.Assemblies.Where(entry => assemblies.ContainsKey(entry.Name))
            .Select(entry => HotReload.FindEdited(assemblies[entry.Name], entry.Compiled))
            .FirstOrDefault(method => method != null);
    }

    public void ThrowIfEdited()
    {
        if (edited is { } method) throw Edited(method);
    }

    InvalidOperationException Edited(MethodBase method) => new(
        $"The satellite '{Path}' is stale: Hot Reload has changed {method.DeclaringType}.{method.Name}, and cannot" +
        " change kernels. Restart the application.");

    void TellOfAnotherDotnet()
    {
        int running = Environment.Version.Major;
        VersionEntry[] differing = Array.FindAll(Manifest.Dotnet, entry => running < entry.From || running > entry.To);
        if (differing.Length > 0)
            Notices.Tell(
                $"the kernels of '{Path}' follow another version of .NET than this one, so their results can differ" +
                $" from the host's in: {string.Join(", ", differing.Select(entry => entry.What).Distinct())}." +
                $" Build them for net{running}.0, with .NET {running} installed.");
    }

    public IntPtr Export(string symbol) => Code.Export(symbol) is not 0 and var export
        ? export
        : throw new EntryPointNotFoundException($"The satellite '{Path}' lacks the export {symbol}. Rebuild it.");

    /// <summary>The threads that OpenMP would use for this thread's next launch.</summary>
    public int CpuWorkers => Code.Export("omp_get_max_threads") is not 0 and var export
        ? ((delegate* unmanaged<int>)export)()
        : Environment.ProcessorCount;

    public Type? FindType(string name) => types.GetOrAdd(name, static (name, self) =>
        Type.GetType(
            name, assembly => self.assemblies.GetValueOrDefault(assembly.Name!) ?? self.Scope.TryLoad(assembly), null), this);

    public Type TypeNamed(string name) =>
        FindType(name)
            ?? throw new TypeLoadException($"The satellite '{Path}' needs the type '{name}', which was not found.");

    /// <summary>The id of a method that a delegate can point to.</summary>
    public bool TryGetMethodId(MethodInfo method, out long id)
    {
        if (methodIds.TryGetValue(method, out id)) return true;
        if (Methods.Match(Manifest.Methods, method) is not { } entry) return false;
        methodIds[method] = id = entry.Id;
        return true;
    }

    public MadeTable Made => made ??= new MadeTable(this);

    public ClassEntry? FindClass(Type type) => Array.Find(Manifest.Classes, entry => FindType(entry.Name) == type);

    public string? WhyRefused(MethodInfo method) => Methods.Match(Manifest.Refused, method)?.Reason;

    public string? WhyRefused(Type type) =>
        Array.Find(Manifest.Refused, entry => entry.IsClass && FindType(entry.Owner) == type)?.Reason;

    public Layout LayoutOf(int index, Type type) =>
        layouts.GetOrAdd(
            (index, type), static (key, self) => new Layout(self, self.Manifest.Types[key.Item1], key.Item2), this);

    public CompiledKernel KernelOf(KernelEntry entry, MethodInfo method) =>
        kernels.GetOrAdd(entry, _ =>
        {
            TellOfAnotherDotnet();
            return new CompiledKernel(this, entry, method);
        });

    /// <summary>A collective, for the types of its items and of its operator or values, if it is here.</summary>
    public CollectiveLauncher? CollectiveOf(string name, Type item, Type? second)
    {
        CollectiveLauncher? found = collectives.GetOrAdd((name, item, second), static (key, self) =>
            self.FindCollective(key.Item1, key.Item3 == null ? [key.Item2] : [key.Item2, key.Item3]), this);
        if (found != null) ThrowIfEdited();
        return found;
    }

    CollectiveLauncher? FindCollective(string name, Type[] arguments)
    {
        string shown = $"{name}<{string.Join<Type>(", ", arguments)}>";
        CollectiveEntry? entry = Array.Find(Manifest.Collectives, candidate => candidate.Name == name
            && candidate.Types.Select(index => FindType(Manifest.Types[index].Name)).SequenceEqual(arguments));
        if (entry == null) return null;
        foreach (var (index, type) in entry.Types.Zip(arguments))
            if (!LayoutOf(index, type).IsPlain)
                throw new ArgumentException($"Cannot run {shown}: the device lays out {type} differently from .NET.");
        TellOfAnotherDotnet();
        return CollectiveLauncher.Of(this, entry);
    }

    public EntryPoints EntryPointsOf(Type type, bool hasInstance) =>
        entryPoints.GetOrAdd(
            (type, hasInstance), static (key, self) => new CompiledEntryPoints(self, key.Item1, key.Item2), this);
}
