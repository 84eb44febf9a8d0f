// Starts the native compiler that the package carries, with this process's arguments and standard streams.
using System.ComponentModel;
using System.Diagnostics;
using System.Runtime.InteropServices;

string system = OperatingSystem.IsWindows() ? "win" : OperatingSystem.IsMacOS() ? "osx" : "linux";
string platform = $"{system}-{RuntimeInformation.OSArchitecture.ToString().ToLowerInvariant()}";
string compiler = Path.Combine(AppContext.BaseDirectory, "native", platform, system == "win" ? "hybridizer.exe" : "hybridizer");
if (!File.Exists(compiler))
{
    Console.Error.WriteLine($"hybridizer: error: this package has no compiler for {platform}; build one with cargo");
    return 1;
}

try
{
    // A package does not record permissions.
    if (!OperatingSystem.IsWindows() && File.GetUnixFileMode(compiler) is var mode && !mode.HasFlag(UnixFileMode.UserExecute))
        File.SetUnixFileMode(compiler, mode | UnixFileMode.UserExecute);

    var start = new ProcessStartInfo(compiler, args);
    // The installation that runs this tool has a shared framework for the compiler to read.
    string root = Path.GetFullPath(Path.Combine(RuntimeEnvironment.GetRuntimeDirectory(), "..", "..", ".."));
    start.Environment.TryAdd("DOTNET_ROOT", root);

    // Ctrl+C reaches the compiler too, and this process ends when that one does.
    Console.CancelKeyPress += (_, press) => press.Cancel = true;
    using Process process = Process.Start(start)!;
    using var terminate = PosixSignalRegistration.Create(PosixSignal.SIGTERM, _ => process.Kill(entireProcessTree: true));
    process.WaitForExit();
    return process.ExitCode;
}
catch (Exception error) when (error is Win32Exception or IOException or UnauthorizedAccessException)
{
    Console.Error.WriteLine($"hybridizer: error: cannot start {compiler}: {error.Message}");
    return 1;
}
