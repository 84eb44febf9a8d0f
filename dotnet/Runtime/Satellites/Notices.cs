using System.Collections.Concurrent;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What the user should know, though the program can go on. Each text is written once in a process.</summary>
internal static class Notices
{
    static readonly ConcurrentDictionary<string, bool> told = [];

    public static void Tell(string text)
    {
        if (told.TryAdd(text, true)) Console.Error.WriteLine($"hybridizer: {text}");
    }
}
