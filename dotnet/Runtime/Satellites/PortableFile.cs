using System.Reflection;
using System.Reflection.Metadata;
using System.Reflection.PortableExecutable;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Reads a portable satellite, which is a .NET assembly with resources and no code.</summary>
internal static class PortableFile
{
    /// <summary>By name. Null for a native library.</summary>
    public static Dictionary<string, byte[]>? Resources(string path)
    {
        if (!File.Exists(path)) return Bundled(path) is { } assembly ? ResourcesOf(assembly) : null;
        // It is not loaded as an assembly, which would lock the file and keep its name for ever.
        using FileStream file = File.OpenRead(path);
        if (file.ReadByte() != 'M' || file.ReadByte() != 'Z') return null;
        file.Position = 0;
        try
        {
            return ResourcesOf(file);
        }
        catch (Exception error) when (error is BadImageFormatException or ArgumentException)
        {
            throw new BadImageFormatException($"'{path}' is damaged. Rebuild the satellite.", path, error);
        }
    }

    /// <summary>The satellite that a single-file application has inside it, in place of this file.</summary>
    public static Assembly? Bundled(string path)
    {
        if (!IsSingleFile || !path.EndsWith(".dll", StringComparison.Ordinal)) return null;
        if (Path.GetDirectoryName(path) != Path.TrimEndingDirectorySeparator(AppContext.BaseDirectory)) return null;
        try
        {
            return Assembly.Load(new AssemblyName { Name = Path.GetFileNameWithoutExtension(path) });
        }
        catch (IOException)
        {
            return null;
        }
    }

    public static bool IsSingleFile => Assembly.GetEntryAssembly()?.Location == "";

    static Dictionary<string, byte[]>? ResourcesOf(Stream file)
    {
        using var image = new PEReader(file);
        if (image.PEHeaders.CorHeader is not { } header) return null;
        MetadataReader metadata = image.GetMetadataReader();
        var resources = new Dictionary<string, byte[]>();
        foreach (ManifestResourceHandle handle in metadata.ManifestResources)
        {
            ManifestResource resource = metadata.GetManifestResource(handle);
            BlobReader data = image.GetSectionData(header.ResourcesDirectory.RelativeVirtualAddress + (int)resource.Offset).GetReader();
            resources[metadata.GetString(resource.Name)] = data.ReadBytes(data.ReadInt32());
        }
        return resources;
    }

    static Dictionary<string, byte[]> ResourcesOf(Assembly assembly) =>
        assembly.GetManifestResourceNames().ToDictionary(name => name, name =>
        {
            using Stream stream = assembly.GetManifestResourceStream(name)!;
            return new BinaryReader(stream).ReadBytes((int)stream.Length);
        });
}
