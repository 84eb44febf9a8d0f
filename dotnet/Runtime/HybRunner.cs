using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Security;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>Loads a satellite and launches its kernels. Any number of threads can use one runner.</summary>
public sealed partial class HybRunner
{
    const string WrapNeedsDynamicCode =
        "Wrap needs dynamic code, which PublishAot switches off. Call the kernel with Run, For or Launch, or set PublishAot to false.";

    readonly Satellite satellite;
    /// <summary>Whether a library's satellite is used for what this one lacks, because the caller named none.</summary>
    readonly bool searches;
    Satellite[]? libraries;
    int stackBytes, logBytes = 8 << 20;

    HybRunner(string path, HybridizerFlavor? wanted, bool searches, Assembly? caller)
    {
        this.searches = searches;
        Warmup.StartProfile();
        satellite = SatelliteScope.Of(caller).Load(path);
        typedKernels = new TypedKernels(satellite, searches);
        if (wanted != null && wanted != Flavor)
            throw new ArgumentException($"'{path}' is a satellite of the {Flavor} flavor, not of the {wanted} flavor.");
        if (Flavor == HybridizerFlavor.CUDA) Driver.Status.Check($"run '{path}'");
        (satellite.Code as PortableCode)?.RequireGpu();
    }

    /// <summary>Loads a CUDA satellite, and throws if there is no GPU.</summary>
    /// <param name="dllName">A path, tried beside the application first, or null for its own satellite.</param>
    [DynamicSecurityMethod]
    public static HybRunner Cuda(string? dllName = null) =>
        Open(dllName, HybridizerFlavor.CUDA, MayHavePlugins ? Assembly.GetCallingAssembly() : null);

    /// <summary>Loads a CUDA satellite and wraps an object.</summary>
    [RequiresDynamicCode(WrapNeedsDynamicCode)]
    public static dynamic Cuda(object o, string? dllName) => Open(dllName, HybridizerFlavor.CUDA, AssemblyOf(o)).Wrap(o);

    /// <summary>Loads a satellite that runs on the CPU.</summary>
    /// <param name="dllName">A path, tried beside the application first, or null for its own satellite.</param>
    [DynamicSecurityMethod]
    public static HybRunner OMP(string? dllName = null) =>
        Open(dllName, HybridizerFlavor.OMP, MayHavePlugins ? Assembly.GetCallingAssembly() : null);

    /// <summary>Loads a satellite that runs on the CPU, and wraps an object.</summary>
    [RequiresDynamicCode(WrapNeedsDynamicCode)]
    public static dynamic OMP(object o, string? dllName) => Open(dllName, HybridizerFlavor.OMP, AssemblyOf(o)).Wrap(o);

    /// <summary>
    /// Loads the satellite that HYBRIDIZER_SATELLITE names, or else the one beside the application: CUDA if a GPU
    /// here can run it, and otherwise OMP, or else <see cref="Managed"/>. It says once on standard error why it took that, and
    /// on a machine with a GPU, why it took OMP.
    /// </summary>
    [DynamicSecurityMethod]
    public static HybRunner Auto()
    {
        Assembly? caller = MayHavePlugins ? Assembly.GetCallingAssembly() : null;
        return FlavorChoice.ChooseSatellite(caller) is { } path ? new(path, null, searches: true, caller) : Managed();
    }

    /// <summary>Without a JIT there are none, and .NET cannot tell who has called a method.</summary>
    static bool MayHavePlugins => RuntimeFeature.IsDynamicCodeSupported;

    static Assembly? AssemblyOf(object? wrapped) => (wrapped as Type ?? wrapped?.GetType())?.Assembly;

    static HybRunner Open(string? name, HybridizerFlavor flavor, Assembly? caller) =>
        new(name == null ? SatelliteSearch.Default(flavor, caller) : SatelliteSearch.Named(name, caller), flavor, name == null, caller);

    /// <summary>Frees the idle device and host memory that is kept for later calls.</summary>
    public static void ReleasePooledMemory()
    {
        HostPool.Shared.Trim();
        Gpu.TrimAll();
    }

    public HybridizerFlavor Flavor => ManagedCalls == null ? satellite.Flavor : HybridizerFlavor.Managed;

    /// <summary>Keeps ordinary arrays on the GPU between launches. All runners share it.</summary>
    public CudaMarshaler Marshaller => CudaMarshaler.Instance;

    /// <summary>
    /// From the last launch until its kernel ended, without the copies of large arrays. It is zero after a call that
    /// did not wait.
    /// </summary>
    public Stopwatch LastKernelDuration { get; } = new();

    /// <summary>Each thread's stack in a recursive kernel. Zero, the default, lets the satellite choose.</summary>
    public int StackBytes
    {
        get => stackBytes;
        set => stackBytes = (int)AtLeast(value, 0);
    }

    /// <summary>
    /// The most that one call may allocate with <c>new</c>. Until it is set, a call starts with 256 MiB and takes more
    /// if it needs it.
    /// </summary>
    public long ArenaBytes
    {
        get => ArenaLimit ?? 256L << 20;
        set => ArenaLimit = AtLeast(value, 0);
    }

    internal long? ArenaLimit { get; private set; }

    /// <summary>The room for what one launch prints. The default is 8 MiB.</summary>
    public int LogBytes
    {
        get => logBytes;
        set => logBytes = (int)AtLeast(value, 16);
    }

    /// <summary>
    /// Returns a <see cref="KernelProxy"/> for an object, or for a <see cref="Type"/>'s static entry points.
    /// </summary>
    [RequiresDynamicCode(WrapNeedsDynamicCode)]
    public dynamic Wrap(object o)
    {
        ArgumentNullException.ThrowIfNull(o);
        if (!RuntimeFeature.IsDynamicCodeSupported) throw new PlatformNotSupportedException(WrapNeedsDynamicCode);
        return o is Type type
            ? new KernelProxy(this, null, EntryPointsOf(type, hasInstance: false))
            : new KernelProxy(this, o, EntryPointsOf(o.GetType(), hasInstance: true));
    }

    EntryPoints EntryPointsOf(Type type, bool hasInstance)
    {
        if (ManagedCalls != null) return ManagedEntryPoints.Of(type, hasInstance);
        EntryPoints found = satellite.For(type.Assembly).EntryPointsOf(type, hasInstance);
        for (Type? level = type; searches && found.IsEmpty && level != null; level = level.BaseType)
            if (SatelliteSearch.Of(level.Assembly, Flavor) is { } path)
                found = SatelliteScope.Of(level.Assembly).Load(path).EntryPointsOf(type, hasInstance);
        return found;
    }

    internal CollectiveLauncher CollectiveOf(string name, Type item, Type? second)
    {
        if (ManagedCalls != null) return ManagedCalls.CollectiveOf(name, item, second);
        CollectiveLauncher? found = satellite.CollectiveOf(name, item, second);
        if (found == null && searches)
            foreach (Satellite library in libraries ??= [.. SatelliteSearch.OfLibraries(Flavor).Select(Satellite.Load)])
                if ((found = library.CollectiveOf(name, item, second)) != null) break;
        return found ?? throw new MissingMethodException(
            $"{name}<{item}{(second == null ? "" : $", {second}")}> is not in the satellite '{satellite.Path}'." +
            " Call it with these types in an assembly that is given to hybridizer, and not only through reflection" +
            " or dynamic.");
    }

    /// <summary>How many blocks of an entry point fit on one multiprocessor at once.</summary>
    public int MaxBlocksPerSM(MethodInfo method, int threadsPerBlock, int shared = 0) =>
        EntryPointsOf(method.DeclaringType!, hasInstance: false).MaxBlocksPerSM(this, method, threadsPerBlock, shared);

    /// <inheritdoc cref="MaxBlocksPerSM(MethodInfo, int, int)"/>
    public int MaxBlocksPerSM(Delegate method, int threadsPerBlock, int shared = 0) =>
        MaxBlocksPerSM(method.Method, threadsPerBlock, shared);

    /// <summary>
    /// Waits for the kernels that were queued on streams, and throws the exception of one that faulted.
    /// </summary>
    public void CheckExceptions() => GpuFor(PeekSettings())?.Synchronize();

    internal Gpu? GpuFor(in Settings settings) =>
        Flavor == HybridizerFlavor.CUDA ? Gpu.Get(settings.Device ?? cuda.CurrentDevice) : null;

    static long AtLeast(long value, long least, [CallerMemberName] string name = "")
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(value, least, name);
        return value;
    }
}
