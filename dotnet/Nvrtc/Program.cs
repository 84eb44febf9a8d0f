// Builds a portable satellite from the files of `hybridizer --portable`. NVRTC's licence does not mix with the compiler's,
// so this is a program of its own, under the MIT licence.
using Hybridizer.Nvrtc;

try
{
    Build.Run(Arguments.Parse(args));
    return 0;
}
catch (Failure failure)
{
    Console.OpenStandardOutput().Write(System.Text.Encoding.UTF8.GetBytes(failure.Message + "\n"));
    return (int)failure.Outcome;
}
catch (Exception error) when (error is IOException or UnauthorizedAccessException)
{
    Console.WriteLine(error.Message);
    return (int)Outcome.Failed;
}
