using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Finds satellites. Every result is a full path.</summary>
internal static class SatelliteSearch
{
    const string Variable = "HYBRIDIZER_SATELLITE";

    static string Folder => AppContext.BaseDirectory;

    public static string Named(string name)
    {
        string[] places = [.. new[] { Path.GetFullPath(name, Folder), Path.GetFullPath(name) }.Distinct()];
        return Array.Find(places, File.Exists) ?? throw new FileNotFoundException(
            $"The satellite was not found at '{string.Join("' or '", places)}'. Build it with hybridizer and nvcc" +
            " or g++, and put it beside the application.", name);
    }

    public static string Default(HybridizerFlavor flavor) =>
        Declared(flavor) ?? Own(flavor) ?? Other(flavor) ?? throw NotFound(OwnName(flavor));

    public static string Auto()
    {
        if (Environment.GetEnvironmentVariable(Variable) is { Length: > 0 } chosen)
            return File.Exists(chosen) ? Path.GetFullPath(chosen) : Named(chosen);

        // The files come first, so that a program with no CUDA satellite does not start the driver.
        const HybridizerFlavor gpu = HybridizerFlavor.CUDA, cpu = HybridizerFlavor.OMP;
        bool hasCuda = Candidates(gpu).Length > 0, useGpu = hasCuda && cuda.IsCudaAvailable();
        return (useGpu ? Own(gpu) : null) ?? Own(cpu) ?? (useGpu ? Other(gpu) : null) ?? Other(cpu)
            ?? throw (hasCuda
                ? NotFound(OwnName(cpu), " There is a CUDA satellite, but no GPU to run it on.")
                : NotFound($"{OwnName(gpu)} or {OwnName(cpu)}"));
    }

    static string? Declared(HybridizerFlavor flavor) =>
        flavor == HybridizerFlavor.CUDA
        && Assembly.GetEntryAssembly()?.GetCustomAttribute<HybRunnerDefaultSatelliteNameAttribute>() is { } declared
            ? Named(declared.Name)
            : null;

    static string OwnName(HybridizerFlavor flavor)
    {
        string application = Assembly.GetEntryAssembly()?.GetName().Name ?? AppDomain.CurrentDomain.FriendlyName;
        return flavor == HybridizerFlavor.OMP && !OperatingSystem.IsWindows()
            ? $"lib{application}_OMP.so"
            : $"{application}_{flavor}.dll";
    }

    static string? Own(HybridizerFlavor flavor) =>
        Path.Combine(Folder, OwnName(flavor)) is var path && File.Exists(path) ? path : null;

    static string[] Candidates(HybridizerFlavor flavor) =>
        [.. Directory.GetFiles(Folder, $"*_{flavor}.*").Where(path => Path.GetExtension(path) is ".dll" or ".so")];

    static string? Other(HybridizerFlavor flavor) => Candidates(flavor) switch
    {
        [] => null,
        [var only] => only,
        var several => throw new InvalidOperationException(
            $"'{Folder}' has several satellites: {string.Join(", ", several.Select(Path.GetFileName).Order())}." +
            $" Name one in HybRunner.Cuda or HybRunner.OMP, or set {Variable}."),
    };

    static FileNotFoundException NotFound(string names, string remark = "") =>
        new($"No satellite ({names}) was found in '{Folder}'.{remark} Build one with hybridizer, or set" +
            $" {Variable} to its path.");
}
