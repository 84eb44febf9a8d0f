using System.Text;
using System.Text.RegularExpressions;

namespace Hybridizer.Nvrtc;

/// <summary>NVRTC's log in MSBuild's form, with each message at the author's line where there is one.</summary>
sealed class Messages
{
    sealed record Message(string? File, string Line, bool IsError, string Text);

    /// <summary>The runtime sizes the stack of a recursive kernel, and an old architecture is there because it is needed.</summary>
    static readonly string[] needless = ["Ptx assembly aborted", "Stack size for", "Architectures prior to"];

    readonly Source source;
    readonly string log;
    readonly List<Message> messages = [];

    public Messages(Source source, string log)
    {
        (this.source, this.log) = (source, log);
        foreach (string line in log.Split('\n', StringSplitOptions.TrimEntries))
        {
            if (Regex.Match(line, @"^(.+)\((\d+)\): (?:catastrophic )?(error|warning|Error)[^:]*: (.*)") is { Success: true } placed)
                messages.Add(new(placed.Groups[1].Value, placed.Groups[2].Value, placed.Groups[3].Value != "warning", placed.Groups[4].Value));
            else if (Regex.Match(line, @"^(?:ptxas|nvrtc).*?\b(error|fatal|warning) *: (.*)") is { Success: true } other)
                messages.Add(new(null, "", other.Groups[1].Value != "warning", other.Groups[2].Value));
            // The trouble is in a template of ours, and this says who has used it.
            else if (Regex.Match(line, @"at line (\d+) of (.+\.(?:cs|fs|vb))$") is { Success: true } user
                && messages is [.., var last] && !IsAuthors(last.File))
                messages[^1] = last with { File = user.Groups[2].Value, Line = user.Groups[1].Value };
        }
        messages.RemoveAll(message => needless.Any(message.Text.StartsWith));
    }

    /// <summary>Of a compilation that has failed.</summary>
    public Failure Explain(Compiler compiler, Architecture target)
    {
        int first = messages.FindIndex(message => message.IsError);
        if (first < 0) return new Failure(Outcome.Failed, $"NVRTC failed: {log.ReplaceLineEndings(" ")}");
        if (messages[first].File == null && log.Contains("ptx input, line")) PlaceAssemblerError(first, compiler, target);

        bool isAboutHeader = messages.Exists(message => message.IsError && (message.Text.Contains("open source file")
            || message.File != null && message.File != Path.GetFileName(source.File) && !IsAuthors(message.File)));
        if (isAboutHeader)
            messages[first] = messages[first] with
            {
                Text = $"{messages[first].Text}. If this header needs the host's C++ library, install the CUDA Toolkit, and nvcc will build it",
            };
        return new Failure(isAboutHeader ? Outcome.BadHeader : Outcome.BadCode, ToString().TrimEnd());
    }

    /// <summary>The assembler names a line of PTX. With line information, the PTX says where that came from.</summary>
    void PlaceAssemblerError(int index, Compiler compiler, Architecture target)
    {
        Compilation again = compiler.Compile(source, $"-arch=sm_{target.Name}", "-lineinfo");
        string ptx = Encoding.UTF8.GetString(again.Ptx);
        if (!int.TryParse(Regex.Match(again.Log, @"ptx input, line (\d+); (?:error|fatal)").Groups[1].Value, out int line)) return;
        Match? place = ptx.Split('\n').Take(line).Select(text => Regex.Match(text, @"^\s*\.loc\s+(\d+) ([1-9]\d*)"))
            .LastOrDefault(match => match.Success);
        if (place != null && Regex.Match(ptx, $@"\.file\s+{place.Groups[1].Value} ""(.*?)""") is { Success: true } file)
            messages[index] = messages[index] with { File = file.Groups[1].Value.Replace(@"\\", @"\"), Line = place.Groups[2].Value };
        Message placed = messages[index];
        messages.RemoveAll(message => message.File == null && placed.File != null && message.Text == placed.Text);
    }

    static bool IsAuthors(string? file) => Path.GetExtension(file) is ".cs" or ".fs" or ".vb";

    /// <summary>A kernel's copies all have the same fault, which is told once.</summary>
    public override string ToString() => string.Concat(messages.Distinct().Select(message =>
    {
        string? file = message.File == Path.GetFileName(source.File) ? source.File : message.File;
        string origin = file == null ? "hybridizer " : $"{file}({message.Line})";
        return $"{origin}: {(message.IsError ? "error" : "warning")} : NVRTC: {message.Text}\n";
    }));
}
