using System.Reflection;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;
using System.Security.Cryptography;

namespace Hybridizer.Nvrtc;

sealed record Resource(string Name, byte[] Bytes);

/// <summary>
/// A portable satellite is a .NET assembly with resources and no code, so whatever carries assemblies carries it.
/// docs/satellite.md lists the resources.
/// </summary>
static class SatelliteWriter
{
    /// <summary>An unchanged file keeps its date, and a changed one is replaced in one step.</summary>
    public static void Write(string file, List<Resource> resources)
    {
        byte[] bytes = Assemble(Path.GetFileName(file), resources);
        if (File.Exists(file) && File.ReadAllBytes(file).AsSpan().SequenceEqual(bytes)) return;
        Directory.CreateDirectory(Path.GetDirectoryName(file)!);
        File.WriteAllBytes(file + ".partial", bytes);
        File.Move(file + ".partial", file, overwrite: true);
    }

    static byte[] Assemble(string fileName, List<Resource> resources)
    {
        var (metadata, data) = (new MetadataBuilder(), new BlobBuilder());
        foreach (var (name, bytes) in resources)
        {
            metadata.AddManifestResource(ManifestResourceAttributes.Public, metadata.GetOrAddString(name), default, (uint)data.Count);
            data.WriteInt32(bytes.Length);
            data.WriteBytes(bytes);
            data.Align(8);
        }
        var id = BlobContentId.FromHash(SHA256.HashData(data.ToArray()));
        metadata.AddModule(0, metadata.GetOrAddString(fileName), metadata.GetOrAddGuid(id.Guid), default, default);
        StringHandle assemblyName = metadata.GetOrAddString(Path.GetFileNameWithoutExtension(fileName));
        metadata.AddAssembly(assemblyName, new Version(1, 0, 0, 0), default, default, 0, AssemblyHashAlgorithm.Sha1);
        metadata.AddTypeDefinition(0, default, metadata.GetOrAddString("<Module>"), default,
            MetadataTokens.FieldDefinitionHandle(1), MetadataTokens.MethodDefinitionHandle(1));

        var image = new BlobBuilder();
        new ManagedPEBuilder(PEHeaderBuilder.CreateLibraryHeader(), new MetadataRootBuilder(metadata), new BlobBuilder(),
            managedResources: data, strongNameSignatureSize: 0, deterministicIdProvider: _ => id).Serialize(image);
        return image.ToArray();
    }
}
