// Builds a portable satellite from the files of `hybridizer --portable`. NVRTC's licence does not mix with the compiler's,
// so this is a program of its own, under the MIT licence.
using Hybridizer.Nvrtc;

// A build log is read as UTF-8.
if (OperatingSystem.IsWindows() && Console.IsErrorRedirected)
    Console.SetError(new StreamWriter(Console.OpenStandardError()) { AutoFlush = true });
try
{
    Build.Run(Arguments.Parse(args));
    return 0;
}
catch (Failure failure)
{
    return Tell(failure.Outcome, failure.Message);
}
catch (Exception error) when (error is IOException or UnauthorizedAccessException)
{
    return Tell(Outcome.Failed, error.Message);
}

static int Tell(Outcome outcome, string text)
{
    Console.OpenStandardOutput().Write(System.Text.Encoding.UTF8.GetBytes(text + "\n"));
    return (int)outcome;
}
