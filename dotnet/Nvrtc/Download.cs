using System.IO.Compression;
using System.Security.Cryptography;

namespace Hybridizer.Nvrtc;

/// <summary>Puts a pinned NVRTC into the cache.</summary>
sealed class Download(Release release)
{
    public readonly string Folder = Path.Combine(Cache, "tools", $"nvrtc-{release.Version}");

    /// <summary>A marker says so. To rename a finished folder would fail on Windows while a virus scanner reads it.</summary>
    public bool IsComplete => File.Exists(Marker);

    string Marker => Path.Combine(Folder, ".complete");

    /// <summary>The same folder as the compiler's.</summary>
    static string Cache => Path.GetFullPath(Installation.Setting("HYBRIDIZER_CACHE") ?? Path.Combine(
        Installation.Setting("XDG_CACHE_HOME") ?? Installation.Setting("LOCALAPPDATA")
            ?? Path.Combine(Environment.GetFolderPath(Environment.SpecialFolder.UserProfile), ".cache"),
        "hybridizer"));

    public void Run()
    {
        if (release.Wheels[0].ForThisPlatform == null)
            throw new Failure(Outcome.Unavailable, "NVIDIA has no NVRTC for this platform. Build with an x64 .NET SDK on" +
                " Windows, or on Linux; the satellite then runs on both");
        using var index = new PackageIndex();
        try
        {
            Directory.CreateDirectory(Path.GetDirectoryName(Folder)!);
            using FileStream turn = WaitForTurn();
            if (!IsComplete) Install(index);
        }
        catch (Exception error) when (error is IOException or HttpRequestException or OperationCanceledException
            or UnauthorizedAccessException or InvalidDataException)
        {
            string why = error is OperationCanceledException ? "it does not answer" : error.GetBaseException().Message.TrimEnd('.');
            string packages = string.Join(" ", release.Wheels.Select(wheel => $"{wheel.Package}=={wheel.Version}"));
            string platform = OperatingSystem.IsWindows() ? "Windows" : "Linux";
            throw new Failure(Outcome.Unavailable,
                $"GPU code needs NVRTC, which could not be fetched from {index} ({why}). Install the CUDA Toolkit" +
                $" {Version.Parse(release.Version).ToString(2)}. Or set {PackageIndex.Variable} to a mirror of PyPI, or to a" +
                $" folder that has the files from this command on a {platform} machine: pip download --no-deps {packages}");
        }
    }

    /// <summary>The projects of a solution are built at once, and one download serves them all.</summary>
    FileStream WaitForTurn()
    {
        string file = Folder + ".lock";
        while (true)
            try
            {
                return File.Open(file, FileMode.OpenOrCreate, FileAccess.Read, FileShare.None);
            }
            catch (IOException) when (File.Exists(file))
            {
                Thread.Sleep(200);
            }
    }

    void Install(PackageIndex index)
    {
        if (Directory.Exists(Folder)) Directory.Delete(Folder, recursive: true);
        Directory.CreateDirectory(Folder);
        Console.Error.WriteLine($"hybridizer: fetching NVIDIA's NVRTC {release.Version} from {index} into {Folder}. This happens once.");
        foreach (Wheel wheel in release.Wheels)
        {
            var (suffix, expected) = wheel.ForThisPlatform!.Value;
            using var file = File.Create(Path.Combine(Folder, "wheel"), 1 << 16, FileOptions.DeleteOnClose);
            index.Fetch(wheel, suffix, file);
            file.Position = 0;
            string actual = Convert.ToHexString(SHA256.HashData(file)).ToLowerInvariant();
            if (actual != expected) throw new InvalidDataException($"the SHA-256 of {wheel.Package} is {actual}, not {expected}");
            using var archive = new ZipArchive(file);
            foreach (ZipArchiveEntry entry in archive.Entries)
                if (PlaceOf(entry, wheel) is { } place)
                {
                    Directory.CreateDirectory(Path.GetDirectoryName(Path.Combine(Folder, place))!);
                    entry.ExtractToFile(Path.Combine(Folder, place), overwrite: true);
                }
        }
        File.WriteAllText(Marker, "");
    }

    /// <summary>Null for what is not needed.</summary>
    static string? PlaceOf(ZipArchiveEntry entry, Wheel wheel)
    {
        if (entry.Name is "" || entry.Name.Contains(".py")) return null;
        if (entry.Name == "License.txt") return $"{wheel.Package}.License.txt";
        if (entry.FullName.Split("/include/", 2) is [_, var header]) return $"include/{header}";
        bool isLibrary = entry.Name.EndsWith(".dll") || entry.Name.Contains(".so.");
        return isLibrary && entry.Name.Contains("nvrtc") && !entry.Name.Contains(".alt") ? $"lib/{entry.Name}" : null;
    }
}
