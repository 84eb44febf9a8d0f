namespace Hybridizer.Nvrtc;

/// <summary>NVRTC's two libraries, and CUDA's headers.</summary>
sealed record Installation(Version Version, string Library, string Builtins, List<string> Includes)
{
    const string Variable = "HYBRIDIZER_NVRTC";

    static readonly Version oldest = new(12, 9), tooNew = new(14, 0);
    static readonly string[] libraryFolders = OperatingSystem.IsWindows()
        ? ["bin/x64", "bin", "lib"]
        : ["lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"];
    static readonly string[] includeFolders = ["include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"];

    public static Installation FindOrDownload(bool needsCuda12, bool mayDownload)
    {
        string? chosen = Setting(Variable);
        if (chosen is not (null or "pinned"))
            return In(chosen) is { } named && named.Version >= oldest ? named : throw new Failure(Outcome.Failed,
                $"{Variable} is '{chosen}', which has no NVRTC {oldest} or later; name a CUDA Toolkit's folder");
        foreach (string home in chosen == null ? Homes() : [])
            if (In(home) is { } found && found.IsSuitable(needsCuda12)) return found;

        var download = new Download(needsCuda12 ? Release.Cuda12 : Release.Cuda13);
        if (!download.IsComplete && !mayDownload) throw new Failure(Outcome.NeedsDownload, "NVRTC has to be downloaded");
        if (!download.IsComplete) download.Run();
        return In(download.Folder) ?? throw new Failure(Outcome.Unavailable, $"'{download.Folder}' is damaged; delete it");
    }

    public static string? Setting(string name) => Environment.GetEnvironmentVariable(name) is { Length: > 0 } value ? value : null;

    bool IsSuitable(bool needsCuda12) =>
        Version >= oldest && Version < tooNew && (Version.Major == 12 || !needsCuda12) && Has("cuda_fp16.h") && Has("cub/cub.cuh");

    bool Has(string header) => Includes.Exists(folder => File.Exists(Path.Combine(folder, header)));

    static List<string> Homes()
    {
        var homes = new List<string>();
        if (Setting("CUDA_PATH") is { } first) homes.Add(first);
        foreach (string folder in (Setting("PATH") ?? "").Replace("\"", "").Split(Path.PathSeparator))
            if (File.Exists(Path.Combine(folder, OperatingSystem.IsWindows() ? "nvcc.exe" : "nvcc")))
                homes.Add(Path.Combine(folder, ".."));
        if (Setting("CUDA_HOME") is { } home) homes.Add(home);
        if (!OperatingSystem.IsWindows()) homes.AddRange(["/usr/local/cuda", "/opt/cuda"]);
        return homes;
    }

    /// <summary>The files' names give the version, so a build that compiles nothing need not load them.</summary>
    static Installation? In(string home)
    {
        foreach (string name in libraryFolders)
        {
            string folder = Path.GetFullPath(Path.Combine(home, name));
            foreach (string builtins in Directory.Exists(folder) ? Directory.GetFiles(folder, "*nvrtc-builtins*") : [])
            {
                if (VersionOf(Path.GetFileName(builtins)) is not { } version) continue;
                string library = Path.Combine(
                    folder, OperatingSystem.IsWindows() ? $"nvrtc64_{version.Major}0_0.dll" : $"libnvrtc.so.{version.Major}");
                if (File.Exists(library)) return new Installation(version, library, builtins, IncludesIn(home));
            }
        }
        return null;
    }

    /// <summary>From <c>libnvrtc-builtins.so.13.0</c> or <c>nvrtc-builtins64_130.dll</c>.</summary>
    static Version? VersionOf(string name) => name.Split('.', '_') switch
    {
        ["libnvrtc-builtins", "so", var major, var minor] => Version.TryParse($"{major}.{minor}", out var it) ? it : null,
        ["nvrtc-builtins64", { Length: > 2 } digits, "dll"] => Version.TryParse(digits.Insert(2, "."), out var it) ? it : null,
        _ => null,
    };

    static List<string> IncludesIn(string home)
    {
        var found = new List<string>();
        foreach (string name in includeFolders)
            foreach (string folder in new[] { Path.Combine(home, name), Path.Combine(home, name, "cccl") })
                if (Directory.Exists(folder)) found.Add(Path.GetFullPath(folder));
        return found;
    }
}
