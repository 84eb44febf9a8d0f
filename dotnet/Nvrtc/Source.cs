namespace Hybridizer.Nvrtc;

/// <summary>The generated file, and the author's headers that it reaches.</summary>
sealed class Source
{
    /// <summary>Opens each line that names a kernel or a constant, in the order of their numbers in the manifest.</summary>
    const string SymbolMark = "//: ";

    public readonly string File, Text;
    public readonly string[] Lines;
    public readonly List<string> Headers = [];
    /// <summary>The include path, and NVRTC's other flags.</summary>
    public readonly List<string> Folders, Flags = [];
    /// <summary>Each is <c>function</c> or <c>constant</c>, and a C++ expression.</summary>
    public readonly List<string[]> Symbols = [];

    public Source(string file, string[] flags)
    {
        (File, Text) = (file, System.IO.File.ReadAllText(file));
        Lines = Text.Split('\n');
        Folders = [Path.GetDirectoryName(file)!, Environment.CurrentDirectory];
        for (int i = 0; i < flags.Length; i++)
            if (flags[i] is "-I" or "--include-path" && i + 1 < flags.Length) Folders.Add(flags[++i]);
            else if (After(flags[i], "-I") is { } folder) Folders.Add(folder);
            else if (After(flags[i], "--include-path=") is { } named) Folders.Add(named);
            else Flags.Add(flags[i]);

        FindHeaders(file, Lines);
        for (int i = Lines.Length - 2; i >= 0 && After(Lines[i].TrimEnd(), SymbolMark) is { } symbol; i--)
            Symbols.Insert(0, symbol.Split(' ', 2));
    }

    /// <summary>NVRTC cannot list what it reads. This ignores <c>#if</c>, and so may find more.</summary>
    void FindHeaders(string file, string[] lines)
    {
        foreach (string line in lines)
        {
            if (After(After(line.TrimStart(), "#")?.TrimStart(), "include")?.Split('"', '<', '>') is not [_, var name, _, ..])
                continue;
            string? header = Find(name, Path.GetDirectoryName(file)!);
            for (int i = 0; header == null && i < Folders.Count; i++) header = Find(name, Folders[i]);
            if (header == null || Headers.Contains(header)) continue;
            Headers.Add(header);
            FindHeaders(header, System.IO.File.ReadAllLines(header));
        }
    }

    static string? Find(string name, string folder) =>
        Path.Combine(folder, name) is var path && System.IO.File.Exists(path) ? Path.GetFullPath(path) : null;

    static string? After(string? text, string start) =>
        text != null && text.StartsWith(start, StringComparison.Ordinal) ? text[start.Length..] : null;
}
