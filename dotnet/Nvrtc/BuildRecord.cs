namespace Hybridizer.Nvrtc;

/// <summary>The GPU code of the last build, and what it was made from. It is kept beside the source.</summary>
sealed class BuildRecord(string key, Machine machine, List<Resource> code)
{
    public string Key => key;
    public Machine Machine => machine;
    public List<Resource> Code => code;

    /// <summary>Null if there is none, or if it is damaged.</summary>
    public static BuildRecord? Read(string file)
    {
        if (!File.Exists(file)) return null;
        try
        {
            using var reader = new BinaryReader(File.OpenRead(file));
            var record = new BuildRecord(reader.ReadString(), new Machine(reader.ReadInt32(), reader.ReadInt32()), []);
            while (reader.ReadString() is { Length: > 0 } name)
                record.Code.Add(new Resource(name, reader.ReadBytes(reader.ReadInt32())));
            return record;
        }
        catch (Exception error) when (error is IOException or FormatException or ArgumentException)
        {
            return null;
        }
    }

    public void Write(string file)
    {
        using var writer = new BinaryWriter(File.Create(file));
        writer.Write(key);
        writer.Write(machine.Driver);
        writer.Write(machine.Capability);
        foreach (Resource resource in code)
        {
            writer.Write(resource.Name);
            writer.Write(resource.Bytes.Length);
            writer.Write(resource.Bytes);
        }
        writer.Write("");
    }
}
