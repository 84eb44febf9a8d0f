using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Gives each kernel's method a name of its own, since overloads and lambdas can share one.</summary>
internal static class KernelNames
{
    static readonly MemberCache<MethodInfo, string> names = new();
    static readonly Dictionary<string, int> uses = [];

    public static string Of(CompiledKernel kernel)
    {
        if (names.Find(kernel.Method) is { } known) return known;
        lock (uses) return names.Find(kernel.Method) ?? names.Add(kernel.Method, NewName(kernel));
    }

    static string NewName(CompiledKernel kernel)
    {
        string name = kernel.Name;
        // A lambda's kernel may be named after the method that it ends by calling.
        if (kernel.Method.Name.Split('<', '>') is ["", var outer, ..] && outer != "" && !name.Contains(outer))
            name += $" in {outer}";
        int number = uses[name] = uses.GetValueOrDefault(name) + 1;
        return number == 1 ? name : $"{name} ({number})";
    }
}
