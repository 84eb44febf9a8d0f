using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Finds satellites. Every result is a full path.</summary>
internal static class SatelliteSearch
{
    const string Variable = "HYBRIDIZER_SATELLITE";

    static string Folder => AppContext.BaseDirectory;

    // A package's satellites are in a folder under runtimes/, which the host lists among those for native libraries.
    static IEnumerable<string> Folders =>
        (AppContext.GetData("NATIVE_DLL_SEARCH_DIRECTORIES") as string ?? "").Split(Path.PathSeparator)
            .Where(Directory.Exists).Prepend(Folder);

    public static string Named(string name, Assembly? caller = null)
    {
        string[] places = [.. new[] { PluginFolder(caller), Folder, Environment.CurrentDirectory }.OfType<string>()
            .Select(folder => Path.GetFullPath(name, folder)).Distinct()];
        return Array.Find(places, File.Exists) ?? Find(name) ?? throw new FileNotFoundException(
            $"The satellite was not found at '{string.Join("' or '", places)}'. Build it with hybridizer, and" +
            " put it beside the application.", name);
    }

    public static string Default(HybridizerFlavor flavor, Assembly? caller) =>
        OfPlugin(caller, flavor) ?? Declared(flavor) ?? Own(flavor) ?? Other(flavor) ?? throw NotFound(OwnName(flavor));

    public static string? FromEnvironment()
    {
        if (Environment.GetEnvironmentVariable(Variable) is not { Length: > 0 } chosen) return null;
        return File.Exists(chosen) ? Path.GetFullPath(chosen) : Named(chosen);
    }

    public static bool HasAny(HybridizerFlavor flavor) => Candidates(flavor).Length > 0;

    public static FileNotFoundException NoneFound() => HasAny(HybridizerFlavor.CUDA)
        ? NotFound(OwnName(HybridizerFlavor.OMP), " There is a CUDA satellite, but no GPU to run it on.")
        : NotFound($"{OwnName(HybridizerFlavor.CUDA)} or {OwnName(HybridizerFlavor.OMP)}");

    static string? Declared(HybridizerFlavor flavor) =>
        flavor == HybridizerFlavor.CUDA
        && Assembly.GetEntryAssembly()?.GetCustomAttribute<HybRunnerDefaultSatelliteNameAttribute>() is { } declared
            ? Named(declared.Name)
            : null;

    /// <summary>The satellite that is named after an assembly, if there is one.</summary>
    public static string? Of(Assembly assembly, HybridizerFlavor flavor) =>
        OfPlugin(assembly, flavor) ?? Find(FileName(assembly.GetName().Name, flavor));

    /// <summary>The same, if the assembly is a plug-in and the satellite lies beside it.</summary>
    public static string? OfPlugin(Assembly? assembly, HybridizerFlavor flavor) =>
        PluginFolder(assembly) is { } folder && Path.Combine(folder, FileName(assembly!.GetName().Name, flavor)) is var path
        && File.Exists(path) ? path : null;

    /// <summary>Null for one of the application's own assemblies, and for one that was not loaded from a file.</summary>
    static string? PluginFolder(Assembly? assembly) =>
        assembly is { IsDynamic: false } && Path.GetDirectoryName(assembly.Location) is { Length: > 0 } folder
        && (folder != Path.TrimEndingDirectorySeparator(Folder) || SatelliteScope.Of(assembly) != SatelliteScope.Application)
            ? folder
            : null;

    /// <summary>The satellites that are named after the application's assemblies.</summary>
    public static IEnumerable<string> OfLibraries(HybridizerFlavor flavor) =>
        (AppContext.GetData("TRUSTED_PLATFORM_ASSEMBLIES") as string ?? "").Split(Path.PathSeparator)
            .Select(Path.GetFileNameWithoutExtension).Concat(BundledAssemblies).Select(assembly => FileName(assembly, flavor))
            .Intersect(Candidates(flavor).Select(Path.GetFileName)).Select(name => Find(name!)!);

    static string FileName(string? assembly, HybridizerFlavor flavor) =>
        flavor == HybridizerFlavor.OMP && !OperatingSystem.IsWindows()
            ? $"lib{assembly}_OMP.so"
            : $"{assembly}_{flavor}.dll";

    public static string OwnName(HybridizerFlavor flavor) =>
        FileName(Assembly.GetEntryAssembly()?.GetName().Name ?? AppDomain.CurrentDomain.FriendlyName, flavor);

    /// <summary>The satellite that is named after the application.</summary>
    public static string? Own(HybridizerFlavor flavor) => Find(OwnName(flavor)) ?? Find(FileName(Hosted, flavor));

    // Under dotnet test the entry assembly is the test host, which is started with the tests' list of dependencies.
    static string Hosted =>
        Path.GetFileName((AppContext.GetData("APP_CONTEXT_DEPS_FILES") as string ?? "").Split(';')[0])
            .Replace(".deps.json", "");

    static string? Find(string name) =>
        Folders.Select(folder => Path.GetFullPath(name, folder)).FirstOrDefault(File.Exists) ?? Bundled(name);

    static string? Bundled(string name) => Path.GetFullPath(name, Folder) is var path && PortableFile.Bundled(path) != null ? path : null;

    /// <summary>What a single-file application has inside it cannot be listed, so these are the assemblies that it names.</summary>
    static IEnumerable<string> BundledAssemblies => PortableFile.IsSingleFile
        ? AppDomain.CurrentDomain.GetAssemblies().Select(assembly => assembly.GetName())
            // NativeAOT also gives one file, but cannot list references.
            .Concat(RuntimeFeature.IsDynamicCodeCompiled ? Assembly.GetEntryAssembly()!.GetReferencedAssemblies() : []).Select(name => name.Name!)
            .Where(name => !name.StartsWith("System.", StringComparison.Ordinal))
        : [];

    static string[] Candidates(HybridizerFlavor flavor) =>
        [.. Folders.SelectMany(folder => Directory.GetFiles(folder, $"*_{flavor}.*"))
            .Where(path => Path.GetExtension(path) is ".dll" or ".so" && (flavor != HybridizerFlavor.OMP || IsForThisSystem(path)))
            .Concat(BundledAssemblies.Select(assembly => Bundled(FileName(assembly, flavor))).OfType<string>()).DistinctBy(Path.GetFileName)];

    /// <summary>An application that was built on the other system runs here, but its CPU satellite does not.</summary>
    static bool IsForThisSystem(string library)
    {
        using FileStream file = File.OpenRead(library);
        return file.ReadByte() != (OperatingSystem.IsWindows() ? 0x7F : 'M');
    }

    /// <summary>A satellite with any other name.</summary>
    public static string? Other(HybridizerFlavor flavor) => Candidates(flavor) switch
    {
        [] => null,
        [var only] => only,
        // Any library's will do, since the runner turns to the others when it needs them.
        _ when OfLibraries(flavor).FirstOrDefault() is { } first => first,
        var several => throw new InvalidOperationException(
            $"'{Folder}' has several satellites: {string.Join(", ", several.Select(Path.GetFileName).Order())}." +
            $" Name one in HybRunner.Cuda or HybRunner.OMP, or set {Variable}."),
    };

    static FileNotFoundException NotFound(string names, string remark = "") =>
        new($"No satellite ({names}) was found in '{Folder}'.{remark} Build one with hybridizer, or set" +
            $" {Variable} to its path.");
}
