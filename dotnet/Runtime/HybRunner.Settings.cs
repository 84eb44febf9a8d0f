using System.Runtime.CompilerServices;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

internal struct Settings
{
    public dim3 Grid, Block;
    public int SharedBytes;
    public IntPtr Stream;
    public bool GridSync;
    public int? Device;

    public readonly bool SameAs(in Settings other) =>
        (Grid.x, Grid.y, Grid.z, Block.x, Block.y, Block.z)
            == (other.Grid.x, other.Grid.y, other.Grid.z, other.Block.x, other.Block.y, other.Block.z)
        && (SharedBytes, Stream, GridSync, Device) == (other.SharedBytes, other.Stream, other.GridSync, other.Device);
}

// A setting lasts until it is changed. So that `wrapped.SetDistrib(...).Run(...)` is safe on a shared runner, a thread
// also keeps a copy of what it has set, for its own next launch. That copy flows with the execution context: code that
// comes after it, past an `await` or in a task that it starts, cancels it by setting something newer.
public sealed partial class HybRunner
{
    delegate void Change<T>(ref Settings settings, T value);

    sealed class Pending(object owner, Settings settings, int repeats)
    {
        // A new copy allocates, so a loop that keeps setting the same values goes on with one. Tasks that it started
        // earlier hold that copy too, and so other threads can no longer cancel it.
        const int RepeatsOfALoop = 16;

        public readonly object Owner = owner;
        public readonly Settings Settings = settings;
        public readonly int Repeats = repeats;
        public volatile bool Holds = true;
        readonly int thread = Environment.CurrentManagedThreadId;

        public bool IsReused => Repeats == RepeatsOfALoop;

        public bool IsThisThreads => thread == Environment.CurrentManagedThreadId;
    }

    static readonly AsyncLocal<Pending?> pending = new();

    readonly object gate = new();
    // Replaced as a whole, so that a launch reads it with no lock.
    volatile StrongBox<Settings> shared = new();

    public int GridDimX { get => Grid.x; set => SetGrid(Whole(Grid) with { x = value }); }
    public int GridDimY { get => Grid.y; set => SetGrid(Whole(Grid) with { y = value }); }
    public int GridDimZ { get => Grid.z; set => SetGrid(Whole(Grid) with { z = value }); }
    public int BlockDimX { get => Block.x; set => SetBlock(Whole(Block) with { x = value }); }
    public int BlockDimY { get => Block.y; set => SetBlock(Whole(Block) with { y = value }); }
    public int BlockDimZ { get => Block.z; set => SetBlock(Whole(Block) with { z = value }); }
    public int Shared { get => PeekSettings().SharedBytes; set => SetShared(value); }
    public cudaStream_t Stream { get => new(PeekSettings().Stream); set => SetStream(value); }
    public bool UseStream => PeekSettings().Stream != 0;
    public bool UseGridSync { get => PeekSettings().GridSync; set => SetGridSync(value); }

    /// <summary>The GPU that this thread's next launch goes to.</summary>
    public int Device { get => PeekSettings().Device ?? cuda.CurrentDevice; set => SetDevice(value); }

    /// <summary>Sets the number of blocks, and of threads in each.</summary>
    public HybRunner SetDistrib(int gridDimX, int blockDimX) => SetDistrib(new dim3(gridDimX), new dim3(blockDimX));

    /// <summary>
    /// Sets the grid and the block. <c>default(dim3)</c> lets the satellite choose, as it does at first.
    /// </summary>
    public HybRunner SetDistrib(dim3 grid, dim3 block) =>
        Apply((Valid(grid, "grid"), Valid(block, "block")), static (ref s, value) => (s.Grid, s.Block) = value);

    /// <summary>Sets a grid of two dimensions, the block, and the shared bytes.</summary>
    public HybRunner SetDistrib(int gridDimX, int gridDimY, int blockDimX, int blockDimY, int blockDimZ, int shared) =>
        SetDistrib(gridDimX, gridDimY, 1, blockDimX, blockDimY, blockDimZ, shared);

    /// <summary>Sets the grid, the block, and the shared bytes.</summary>
    public HybRunner SetDistrib(
        int gridDimX, int gridDimY, int gridDimZ, int blockDimX, int blockDimY, int blockDimZ, int shared) =>
        SetDistrib(new dim3(gridDimX, gridDimY, gridDimZ), new dim3(blockDimX, blockDimY, blockDimZ)).SetShared(shared);

    /// <summary>
    /// Gives each block at least this many bytes of shared memory. The satellite adds what it knows it needs.
    /// </summary>
    public HybRunner SetShared(int shared)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(shared);
        return Apply(shared, static (ref s, value) => s.SharedBytes = value);
    }

    /// <summary>
    /// Queues launches on a stream. A call then waits only if it prints or has results to copy back.
    /// <see cref="cudaStream_t.NO_STREAM"/> makes every call wait again. The CPU flavor always waits.
    /// </summary>
    public HybRunner SetStream(cudaStream_t stream) => Apply(stream.Handle, static (ref s, value) => s.Stream = value);

    /// <summary>Makes launches cooperative, so that the whole grid can synchronise.</summary>
    public HybRunner SetGridSync(bool value) => Apply(value, static (ref s, on) => s.GridSync = on);

    /// <summary>
    /// Ties the runner to one GPU. Until then it follows the calling thread's <see cref="cuda.SetDevice"/>.
    /// </summary>
    public HybRunner SetDevice(int device)
    {
        if (Flavor == HybridizerFlavor.CUDA && Gpu.Validate(device) != 0)
            throw new ArgumentOutOfRangeException(
                nameof(device), device, $"The GPUs are numbered 0 to {Driver.DeviceCount - 1}.");
        return Apply(device, static (ref s, value) => s.Device = value);
    }

    dim3 Grid => PeekSettings().Grid;

    dim3 Block => PeekSettings().Block;

    void SetGrid(dim3 grid) => Apply(Valid(grid, nameof(grid)), static (ref s, value) => s.Grid = value);

    void SetBlock(dim3 block) => Apply(Valid(block, nameof(block)), static (ref s, value) => s.Block = value);

    static dim3 Whole(dim3 extent) => extent.x == 0 ? 1 : extent;

    // The upper limits are the satellite's to check: a loop kernel may ignore the geometry.
    static dim3 Valid(dim3 extent, string name) => extent is { x: > 0, y: > 0, z: > 0 } or { x: 0, y: 0, z: 0 }
        ? extent
        : throw new ArgumentOutOfRangeException(name, extent, $"Each dimension of the {name} must be at least 1.");

    HybRunner Apply<T>(T value, Change<T> change)
    {
        Pending? last = pending.Value, own = Own(last);
        Settings settings;
        lock (gate)
        {
            settings = shared.Value;
            change(ref settings, value);
            if (!settings.SameAs(shared.Value)) shared = new StrongBox<Settings>(settings);
        }
        if (own is { Holds: true })
        {
            settings = own.Settings;
            change(ref settings, value);
        }

        bool repeats = own != null && own.Settings.SameAs(settings);
        if (repeats && own!.IsReused) own.Holds = true;
        else
        {
            if (last != null && (last.IsThisThreads || !last.IsReused)) last.Holds = false;
            pending.Value = new Pending(gate, settings, repeats ? own!.Repeats + 1 : 0);
        }
        return this;
    }

    Pending? Own(Pending? last) => last != null && last.Owner == gate && last.IsThisThreads ? last : null;

    internal Settings PeekSettings() => Own(pending.Value) is { Holds: true } own ? own.Settings : shared.Value;

    [MethodImpl(Call.Hot)]
    internal Settings TakeSettings()
    {
        if (pending.Value is not { Holds: true } last || Own(last) is not { } own) return shared.Value;
        own.Holds = false;
        return own.Settings;
    }
}
