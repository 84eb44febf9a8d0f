using System.Linq.Expressions;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The entry points that a satellite has for a wrapped type.</summary>
internal sealed class CompiledEntryPoints : EntryPoints
{
    readonly Satellite satellite;
    readonly (KernelEntry Entry, MethodInfo Method)[] kernels;

    public CompiledEntryPoints(Satellite satellite, Type type, bool hasInstance)
        : this(satellite, type, hasInstance, KernelsOf(satellite, type)) { }

    CompiledEntryPoints(Satellite satellite, Type type, bool hasInstance, (KernelEntry Entry, MethodInfo Method)[] kernels)
        : base(type, hasInstance, kernels.Select(kernel => kernel.Method)) =>
        (this.satellite, this.kernels) = (satellite, kernels);

    protected override string Source => $"The satellite '{satellite.Path}'";

    public override int MaxBlocksPerSM(HybRunner runner, MethodInfo method, int threads, int sharedBytes) =>
        Call.MaxBlocksPerSM(runner, KernelOf(method), threads, sharedBytes);

    protected override Expression CallOf(Overload chosen, Expression proxy) =>
        KernelOf(chosen.Method).SignatureFor(chosen.RawPointers).CallWith(proxy, chosen.Arguments);

    static (KernelEntry, MethodInfo)[] KernelsOf(Satellite satellite, Type type) => [.. satellite.Manifest.Kernels
        .Where(entry => entry.Call == CallKind.Wrap)
        .Where(entry => satellite.FindType(entry.Owner) is { } owner && owner.IsAssignableFrom(type))
        .Select(entry => (entry, satellite.Methods.Find(entry) ?? throw new MissingMethodException(
            $"The satellite '{satellite.Path}' is stale: {type.Name} has lost its entry point {entry.Name}. Rebuild it.")))];

    CompiledKernel KernelOf(MethodInfo method)
    {
        foreach (var (entry, known) in kernels)
            if (known.HasSameMetadataDefinitionAs(method) && known.DeclaringType == method.DeclaringType
                && known.GetGenericArguments().SequenceEqual(method.GetGenericArguments()))
                return satellite.KernelOf(entry, known);
        throw Missing(method.Name);
    }
}
