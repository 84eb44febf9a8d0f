using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The satellites of one load context: the application's, or a plug-in's. A plug-in's are held only by its own assemblies, so
/// they do not keep it from being unloaded.
/// </summary>
internal sealed class SatelliteScope
{
    public static readonly SatelliteScope Application = new(AssemblyLoadContext.Default);

    static readonly object gate = new();
    static readonly ConditionalWeakTable<Assembly, SatelliteScope> ofPlugins = [];
    /// <summary>Code is never unloaded, since a stream or a graph may still run it. So each build of a plug-in is loaded once.</summary>
    static readonly Dictionary<(string Path, long Bytes, DateTime Written), SatelliteCode> pluginCode = [];

    readonly AssemblyLoadContext context;
    readonly Dictionary<string, Satellite> loaded = [];

    SatelliteScope(AssemblyLoadContext context) => this.context = context;

    public static Satellite[] AllSatellites
    {
        get
        {
            lock (gate) return [.. ofPlugins.Select(pair => pair.Value).Append(Application).Distinct().SelectMany(scope => scope.loaded.Values)];
        }
    }

    public static SatelliteScope Of(Assembly? assembly)
    {
        if (assembly == null || AssemblyLoadContext.GetLoadContext(assembly) is not { } context || context == AssemblyLoadContext.Default)
            return Application;
        lock (gate)
            return ofPlugins.GetValue(
                assembly, _ => ofPlugins.Select(pair => pair.Value).FirstOrDefault(scope => scope.context == context) ?? new(context));
    }

    public Satellite Load(string path)
    {
        lock (gate)
        {
            if (loaded.TryGetValue(path, out Satellite? known)) return known;
            if (this != Application) return loaded[path] = new Satellite(path, CodeOfPlugin(path), this);
            SatelliteCode code = SatelliteCode.Open(path);
            try
            {
                return loaded[path] = new Satellite(path, code, this);
            }
            catch
            {
                code.Unload();
                throw;
            }
        }
    }

    /// <summary>
    /// The assembly that this context's code means by a name, or null. If it has none, a build that fits will do from any other
    /// context that is never unloaded.
    /// </summary>
    public Assembly? Find(string name, Guid mvid)
    {
        bool IsNamed(Assembly assembly) => assembly.GetName().Name == name;
        bool Fits(Assembly assembly) => IsNamed(assembly) && !assembly.IsCollectible && assembly.ManifestModule.ModuleVersionId == mvid;
        return context.Assemblies.FirstOrDefault(IsNamed) ?? TryLoad(new AssemblyName { Name = name })
            ?? Array.Find(AppDomain.CurrentDomain.GetAssemblies(), Fits);
    }

    public Assembly? TryLoad(AssemblyName name)
    {
        try
        {
            return context.LoadFromAssemblyName(name);
        }
        catch (IOException)
        {
            return null;
        }
    }

    static SatelliteCode CodeOfPlugin(string path)
    {
        var file = new FileInfo(path);
        if (!file.Exists) return SatelliteCode.Open(path);
        var build = (path, file.Length, file.LastWriteTimeUtc);
        if (pluginCode.TryGetValue(build, out SatelliteCode? known)) return known;
        return pluginCode[build] = PortableCode.TryOpen(path) ?? OpenCopy(path);
    }

    // The system knows a library by its path, so it would give the old build for a new one. Windows would also lock the file.
    static SatelliteCode OpenCopy(string path)
    {
        DirectoryInfo? folder = null;
        try
        {
            folder = Directory.CreateTempSubdirectory("hybridizer-");
            return new NativeCode(new FileInfo(path).CopyTo(Path.Combine(folder.FullName, Path.GetFileName(path))).FullName);
        }
        catch (Exception error) when (error is DllNotFoundException or IOException or UnauthorizedAccessException)
        {
            // It may need libraries that lie beside it.
            return new NativeCode(path);
        }
        finally
        {
            if (!OperatingSystem.IsWindows()) folder?.Delete(recursive: true);
        }
    }
}
