using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// An array that stays on the GPU between launches. It has a host copy and a device copy, each made when first needed,
/// and it knows which is newer: a launch or a host access refreshes its own side first. It starts zeroed.
/// </summary>
public abstract unsafe class ResidentArray : IDisposable
{
    // By the address that DevicePointer gave out, so that a launch on that pointer still finds the array.
    static readonly ConcurrentDictionary<IntPtr, WeakReference<ResidentArray>> exposed = new();

    readonly object gate = new();
    volatile Gpu? gpu;
    IntPtr device, exposedAddress;
    volatile ResidentArrayStatus status;
    // Whether a kernel that nobody waited for may be using the device copy.
    volatile bool queued;
    bool disposed;

    private protected Array? host;
    internal readonly int Elements;

    private protected ResidentArray(long count, int elementBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(count);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(count, Array.MaxLength);
        Elements = (int)count;
        Size = count * elementBytes;
    }

    ~ResidentArray() => FreeDevice();

    /// <summary>The size in bytes.</summary>
    public long Size { get; }

    /// <summary>Which copy is stale. Set it after writing through a pointer or an array that you kept.</summary>
    public ResidentArrayStatus Status
    {
        get => status;
        set => status = value;
    }

    /// <summary>The host copy, refreshed. The array assumes that you write to it.</summary>
    public IntPtr HostPointer => (IntPtr)Unsafe.AsPointer(ref Bytes.OfArray(HostForWriting()));

    /// <summary>
    /// The device copy, refreshed, for other CUDA libraries. Call <see cref="RefreshHost"/> to see what they wrote.
    /// With no GPU it is the host copy, on which the CPU flavor works.
    /// </summary>
    public IntPtr DevicePointer
    {
        get
        {
            lock (gate)
            {
                IntPtr address = cuda.IsCudaAvailable() ? Refresh(CurrentGpu, upload: true) : HostPointer;
                if (exposedAddress != address)
                    exposed[exposedAddress = address] = new WeakReference<ResidentArray>(this);
                return address;
            }
        }
    }

    Gpu CurrentGpu => OnGpu ? gpu! : Gpu.Get(cuda.CurrentDevice);

    bool OnGpu => gpu is { IsLost: false };

    /// <summary>Copies the device's data to the host, unless the host's is newer.</summary>
    public void RefreshHost()
    {
        lock (gate)
        {
            ObjectDisposedException.ThrowIf(disposed, this);
            // Another library may have written through DevicePointer with no change of status.
            if (status == ResidentArrayStatus.NoAction && exposedAddress != 0)
                status = ResidentArrayStatus.HostNeedsRefresh;
            Download();
        }
    }

    /// <summary>
    /// Copies the host's data to the device, unless the device's is newer. With no GPU it does nothing.
    /// </summary>
    public void RefreshDevice()
    {
        lock (gate)
        {
            ObjectDisposedException.ThrowIf(disposed, this);
            if (!cuda.IsCudaAvailable()) return;
            // The caller may have written through an array or pointer that it took earlier.
            if (status == ResidentArrayStatus.NoAction) status = ResidentArrayStatus.DeviceNeedsRefresh;
            Refresh(CurrentGpu, upload: true);
        }
    }

    /// <summary>Frees the device copy and lets go of the host copy.</summary>
    public void Dispose()
    {
        lock (gate)
        {
            disposed = true;
            FreeDevice();
            host = null;
        }
        GC.SuppressFinalize(this);
    }

    private protected abstract Array NewHostArray();

    internal abstract Type ElementType { get; }

    internal static ResidentArray? ExposedAt(IntPtr address) =>
        exposed.TryGetValue(address, out var weak) && weak.TryGetTarget(out ResidentArray? array) ? array : null;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    internal Array HostForReading() =>
        status != ResidentArrayStatus.HostNeedsRefresh && host is { } array ? array : Fetch();

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    internal Array HostForWriting()
    {
        Array array = HostForReading();
        // A store each time would make parallel writers fight over the cache line.
        if (status != ResidentArrayStatus.DeviceNeedsRefresh) status = ResidentArrayStatus.DeviceNeedsRefresh;
        return array;
    }

    /// <summary>The device copy for a launch. A capture does not <paramref name="upload"/>: each replay does.</summary>
    [MethodImpl(Call.Hot)]
    internal IntPtr DeviceFor(Gpu target, bool onStream, bool upload = true)
    {
        // The default stream does not wait for a non-blocking one.
        if (queued && !onStream) Settle();
        if (gpu == target && status != ResidentArrayStatus.DeviceNeedsRefresh) return device;
        lock (gate) return Refresh(target, upload);
    }

    internal void NoteLaunch(bool writes, bool waited)
    {
        if (!waited) queued = true;
        if (writes) status = ResidentArrayStatus.HostNeedsRefresh;
    }

    Array Fetch()
    {
        lock (gate)
        {
            ObjectDisposedException.ThrowIf(disposed, this);
            Download();
            return host ??= NewHostArray();
        }
    }

    void Download()
    {
        if (status != ResidentArrayStatus.HostNeedsRefresh) return;
        if (OnGpu)
        {
            if (queued || exposedAddress != 0) Settle();
            using var scope = gpu!.Enter();
            gpu.Stager.Download(ref Bytes.OfArray(host ??= NewHostArray()), device, Size);
        }
        status = ResidentArrayStatus.NoAction;
    }

    IntPtr Refresh(Gpu target, bool upload)
    {
        ObjectDisposedException.ThrowIf(disposed, this);
        using var scope = target.Enter();
        if (gpu != target) MoveTo(target);
        if (upload && status == ResidentArrayStatus.DeviceNeedsRefresh)
        {
            if (host != null)
            {
                if (queued || exposedAddress != 0) Settle();
                target.Stager.Upload(device, ref Bytes.OfArray(host), Size);
            }
            status = ResidentArrayStatus.NoAction;
        }
        return device;
    }

    void MoveTo(Gpu target)
    {
        Download();
        FreeDevice();
        // An empty array still needs an address, to differ from null.
        IntPtr address = target.Allocate(Math.Max(Size, 1));
        try
        {
            if (host == null) target.Stager.Clear(address, Size);
        }
        catch
        {
            target.Free(address);
            throw;
        }
        status = host == null ? ResidentArrayStatus.NoAction : ResidentArrayStatus.DeviceNeedsRefresh;
        device = address;
        gpu = target;
    }

    // The streams that used the array may have been destroyed, and an event for each launch would cost more than this.
    void Settle()
    {
        queued = false;
        if (OnGpu) gpu!.Synchronize();
    }

    void FreeDevice()
    {
        if (exposedAddress != 0) exposed.TryRemove(exposedAddress, out _);
        gpu?.Free(device);
        (gpu, device, exposedAddress) = (null, 0, 0);
    }
}

/// <summary>The typed views of a resident array's host copy. Each refreshes it first.</summary>
public abstract class ResidentArray<T> : ResidentArray where T : struct
{
    private protected ResidentArray(long count) : base(count, Unsafe.SizeOf<T>())
    {
        if (RuntimeHelpers.IsReferenceOrContainsReferences<T>())
            throw new NotSupportedException($"A resident array cannot hold {typeof(T)}, which contains references.");
    }

    /// <summary>The host copy. The array assumes that you write to it, so the next launch uploads it.</summary>
    public T[] hostArray => Unsafe.As<T[]>(HostForWriting());

    /// <inheritdoc cref="hostArray"/>
    public Span<T> Span => hostArray;

    /// <summary>The host copy, at no cost to the next launch.</summary>
    public ReadOnlySpan<T> ReadOnlySpan => Unsafe.As<T[]>(HostForReading());

    /// <summary>Overwrites the first elements.</summary>
    public void Import(T[] data)
    {
        ArgumentNullException.ThrowIfNull(data);
        data.CopyTo(Span);
    }

    internal override Type ElementType => typeof(T);

    private protected T Read(long index) => Unsafe.As<T[]>(HostForReading())[index];

    private protected override Array NewHostArray() => GC.AllocateArray<T>(Elements, pinned: true);
}
