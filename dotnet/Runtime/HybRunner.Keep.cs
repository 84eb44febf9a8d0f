using System.Diagnostics;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports;

public sealed partial class HybRunner
{
    bool? isDebugBuild;

    /// <summary>
    /// Holds arrays on the GPU from one call to the next, until the result is disposed of. From the first call that
    /// uses one, the host must not write it, nor read it if kernels write it, before
    /// <see cref="KeepScope.CopyBack()"/>.
    /// </summary>
    /// <param name="roots">Arrays, or objects and tuples that reach them now. It holds for every runner.</param>
    public KeepScope Keep(params object?[] roots)
    {
        ArgumentNullException.ThrowIfNull(roots);
        isDebugBuild ??= ManagedCalls == null && satellite.Assemblies.Append(Assembly.GetEntryAssembly()).Any(IsUsersDebugBuild);
        return new KeepScope(roots, isDebugBuild.Value);
    }

    static bool IsUsersDebugBuild(Assembly? assembly) =>
        assembly != typeof(HybRunner).Assembly
        && assembly?.GetCustomAttribute<DebuggableAttribute>() is { IsJITOptimizerDisabled: true };
}
