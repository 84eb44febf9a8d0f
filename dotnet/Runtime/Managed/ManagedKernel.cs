using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>A method that a managed runner is given. It decides how often that runs, by the rules of src/program/execution.rs.</summary>
internal sealed class ManagedKernel
{
    const int DefaultThreads = 256, MostThreads = 1024;

    static readonly MemberCache<MethodInfo, ManagedKernel> known = new();

    public readonly MethodInfo Method;
    readonly KernelScan scan;
    readonly MethodCopies forOnce = new(CodeTraits.Rebinds), forEachThread = new(CodeTraits.Rebinds | CodeTraits.DotnetLoops);
    readonly DefaultGrid defaultGrid;
    readonly int threadLimit;

    /// <summary>How a call runs.</summary>
    /// <param name="Traits">With the call's arguments.</param>
    /// <param name="Copies">What to call in place of the method.</param>
    /// <param name="RunsOnce">Whatever the geometry, because it has a parallel loop.</param>
    public readonly record struct Execution(CodeTraits Traits, MethodCopies Copies, bool RunsOnce);

    ManagedKernel(MethodInfo method)
    {
        (Method, scan, defaultGrid) = (method, new KernelScan(method), new DefaultGrid(method));
        int bound = method.DeclaringType == null ? 0 : method.GetCustomAttribute<LaunchBoundsAttribute>()?.MaxThreadsPerBlock ?? 0;
        threadLimit = bound > 0 ? Math.Min(bound, MostThreads) : MostThreads;
    }

    public CodeTraits DirectTraits => scan.Direct;

    public static ManagedKernel Of(MethodInfo method) => known.GetOrAdd(method, static method => new(method));

    /// <summary>For after Hot Reload.</summary>
    public static void ForgetAll()
    {
        MethodCode.ForgetAll();
        known.Clear();
    }

    /// <param name="arguments">Its object, and what it is passed.</param>
    /// <param name="kind">A typed <c>For</c> is a loop itself, and <c>Run</c> has one thread.</param>
    public Execution Classify(IEnumerable<object?> arguments, CallKind kind)
    {
        CodeTraits dispatched = scan.Dispatched(arguments), traits = scan.Direct | dispatched | (kind == CallKind.For ? CodeTraits.Loops : 0);
        bool runsOnce = kind == CallKind.Run || traits.HasFlag(CodeTraits.Loops) && !scan.Direct.HasFlag(CodeTraits.ReadsIndex);
        if (dispatched.HasFlag(CodeTraits.Rebinds) || !runsOnce && dispatched.HasFlag(CodeTraits.DotnetLoops))
            throw MethodCopies.Refusal(Method, "calls behind a virtual or delegate call cannot be replaced");
        return new(traits, runsOnce ? forOnce : forEachThread, runsOnce);
    }

    /// <summary>Runs the body as often as the method is meant to. The sizes that the caller left open are zero.</summary>
    /// <param name="execution">From <see cref="Classify"/>.</param>
    /// <param name="settings">The grid and the block.</param>
    /// <param name="arguments">From which a default grid follows: the object, if the method has one, and the parameters.</param>
    /// <param name="body">Calls the method.</param>
    public void Run(Execution execution, in Settings settings, object?[]? arguments, Action body)
    {
        if (execution.RunsOnce)
        {
            body();
            return;
        }
        var (grid, block, name) = (settings.Grid, settings.Block, MethodCode.NameOf(Method));
        bool readsIndex = execution.Traits.HasFlag(CodeTraits.ReadsIndex), isFlat = !execution.Traits.HasFlag(CodeTraits.TwoDimensional);
        if (Geometry.IsOpen(block)) block = readsIndex ? Geometry.Spread(Math.Min(DefaultThreads, threadLimit), isFlat) : 1;
        if (block.z > Geometry.MostLayers || (double)block.x * block.y * block.z > threadLimit)
            throw GpuGrid.Refusal(
                name, grid, block, cudaError_t.cudaErrorInvalidConfiguration,
                $"this kernel needs blocks of 1 to {threadLimit} threads, at most {Geometry.MostLayers} along z: change SetDistrib");
        if (grid.y > Geometry.MostRows || grid.z > Geometry.MostRows)
            throw GpuGrid.Refusal(
                name, grid, block, cudaError_t.cudaErrorInvalidConfiguration,
                $"a grid needs 1 to {Geometry.MostRows} blocks along y and z: change SetDistrib");
        if (Geometry.IsOpen(grid)) grid = readsIndex ? defaultGrid.For(arguments, block, execution.Traits) : 1;
        new GpuGrid(name, grid, block, body).Run();
    }
}
