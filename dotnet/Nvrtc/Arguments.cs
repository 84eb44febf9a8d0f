namespace Hybridizer.Nvrtc;

/// <param name="Architectures">Null for the default.</param>
/// <param name="IsQuick">The default is as few as will do, for a Debug build.</param>
/// <param name="Flags">For NVRTC.</param>
sealed record Arguments(string Source, string Output, string? Architectures, bool IsQuick, bool MayDownload, string[] Flags)
{
    const string Usage = "usage: Hybridizer.Nvrtc SOURCE OUTPUT [--architectures LIST|native] [--quick] [--no-download] [-- FLAGS]";

    public string Manifest => Path.ChangeExtension(Source, ".json");

    public static Arguments Parse(string[] words)
    {
        if (words.Length < 2) throw new Failure(Outcome.Failed, Usage);
        var parsed = new Arguments(Path.GetFullPath(words[0]), Path.GetFullPath(words[1]), null, IsQuick: false, MayDownload: true, []);
        for (int i = 2; i < words.Length; i++)
        {
            if (words[i] == "--") return parsed with { Flags = words[(i + 1)..] };
            if (words[i] == "--no-download") parsed = parsed with { MayDownload = false };
            else if (words[i] == "--quick") parsed = parsed with { IsQuick = true };
            else if (words[i] == "--architectures" && ++i < words.Length) parsed = parsed with { Architectures = words[i] };
            else throw new Failure(Outcome.Failed, Usage);
        }
        return parsed;
    }
}
