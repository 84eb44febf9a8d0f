using System.Reflection;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;
using Hybridizer.Runtime.CUDAImports.Host;

[assembly: MetadataUpdateHandler(typeof(HotReload))]

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Hot Reload replaces methods in the running process and keeps the module id, but cannot change a satellite. An
/// assembly's file still has the IL that the satellite was compiled from, so comparing the two shows what is stale.
/// </summary>
internal static class HotReload
{
    /// <summary>Called by <c>dotnet watch</c> and by IDEs after each edit, before the application resumes.</summary>
    internal static void ClearCache(Type[]? updatedTypes)
    {
        foreach (Satellite satellite in SatelliteScope.AllSatellites) satellite.LookForEdits();
        ManagedKernel.ForgetAll();
    }

    /// <summary>
    /// A method that no longer has the IL that is in its assembly's file, among those with these tokens, or else all.
    /// </summary>
    public static MethodBase? FindEdited(Assembly assembly, int[]? tokens)
    {
        if (tokens is [] || !File.Exists(assembly.Location)) return null;
        using var file = new PEReader(File.OpenRead(assembly.Location));
        MetadataReader metadata = file.GetMetadataReader();
        Module module = assembly.ManifestModule;
        // Another build has replaced the file, so there is nothing to compare with.
        if (metadata.GetGuid(metadata.GetModuleDefinition().Mvid) != module.ModuleVersionId) return null;

        HashSet<int>? wanted = tokens?.ToHashSet();
        foreach (MethodDefinitionHandle handle in metadata.MethodDefinitions)
        {
            int token = MetadataTokens.GetToken(handle);
            int address = metadata.GetMethodDefinition(handle).RelativeVirtualAddress;
            if (address == 0 || wanted?.Contains(token) == false) continue;
            if (CurrentIL(module, token) is { } il && !il.AsSpan().SequenceEqual(file.GetMethodBody(address).GetILBytes()))
                return module.ResolveMethod(token);
        }
        return null;
    }

    static byte[]? CurrentIL(Module module, int token)
    {
        try
        {
            return module.ResolveMethod(token)?.GetMethodBody()?.GetILAsByteArray();
        }
        catch (Exception error) when (error is IOException or TypeLoadException)
        {
            return null; // It uses an assembly that is not there, so .NET cannot run it either.
        }
    }
}
