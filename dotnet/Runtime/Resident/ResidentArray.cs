using System.Runtime.CompilerServices;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// An array that stays on the GPU between launches. It has a host copy and a device copy, each made when first needed,
/// and it knows which is newer: a launch or a host access refreshes its own side first. It starts zeroed.
/// </summary>
public abstract unsafe class ResidentArray : IDisposable
{
    // Whatever changes which copy is newer first takes a Turn, so it never meets a call that writes the array. The gate
    // orders those that only read it, which can overlap.
    private protected readonly object gate = new();
    volatile Gpu? gpu;
    IntPtr device;
    // The device copy is listed once DevicePointer has given out its address.
    ResidentMemory? listedHost, exposedDevice;
    volatile ResidentArrayStatus status;
    // Whether a kernel that nobody waited for may be using the device copy.
    volatile bool queued;
    volatile bool isUploading;
    bool disposed;

    /// <summary>Counts the uploads that have begun.</summary>
    internal volatile int Uploads;
    private protected Array? host;
    internal readonly int Elements;
    /// <summary>The array that has the copies and their state: this one, unless it is a slice.</summary>
    internal readonly ResidentArray Whole;
    /// <summary>Where it starts in <see cref="Whole"/>, in bytes.</summary>
    internal readonly long Offset;

    private protected ResidentArray(long count, int elementBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(count);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(count, Array.MaxLength);
        (Elements, Size, Whole) = ((int)count, count * elementBytes, this);
    }

    private protected ResidentArray(ResidentArray sliced, int start, int length, int elementBytes)
        : this(length, elementBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(start);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(start, sliced.Elements);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(length, sliced.Elements - start);
        (Whole, Offset) = (sliced.Whole, sliced.Offset + (long)start * elementBytes);
        GC.SuppressFinalize(this);
    }

    ~ResidentArray() => Free();

    /// <summary>The size in bytes.</summary>
    public long Size { get; }

    /// <summary>Which copy is stale. Set it after writing through a pointer or an array that you kept.</summary>
    public ResidentArrayStatus Status
    {
        get => Whole.status;
        set => Whole.status = value;
    }

    /// <summary>The host copy, refreshed. The array assumes that you write to it.</summary>
    public IntPtr HostPointer
    {
        get
        {
            if (IsSlice) return Whole.HostPointer + (nint)Offset;
            Array array = HostForWriting();
            lock (gate) ListHost(array);
            return AddressOf(array);
        }
    }

    /// <summary>
    /// The device copy, refreshed, for other CUDA libraries. Call <see cref="RefreshHost"/> to see what they wrote.
    /// With no GPU it is the host copy, on which the CPU flavor works.
    /// </summary>
    public IntPtr DevicePointer
    {
        get
        {
            if (IsSlice) return Whole.DevicePointer + (nint)Offset;
            if (!cuda.IsCudaAvailable()) return HostPointer;
            using Turn turn = Turn.For(this, writes: false);
            lock (gate)
            {
                IntPtr address = Refresh(CurrentGpu, upload: true);
                exposedDevice ??= ResidentMemory.Add(this, address, gpu);
                return address;
            }
        }
    }

    internal bool IsSlice => Whole != this;

    /// <summary>The GPU that has the device copy, if there is one.</summary>
    internal Gpu? Home => gpu is { IsLost: false } home ? home : null;

    Gpu CurrentGpu => Home ?? Gpu.Get(cuda.CurrentDevice);

    /// <summary>The host copy as it is, for its address and identity.</summary>
    internal Array HostCopy
    {
        get
        {
            if (host is { } array) return array;
            lock (gate)
            {
                ObjectDisposedException.ThrowIf(disposed, this);
                if (host != null) return host;
                array = NewHostArray();
                if (OwnsHostCopy) ListHost(array);
                return host = array;
            }
        }
    }

    /// <summary>Copies the device's data to the host, unless the host's is newer.</summary>
    public void RefreshHost() => Whole.RefreshWholeHost();

    void RefreshWholeHost()
    {
        using Turn turn = Turn.For(this, writes: false);
        lock (gate)
        {
            ObjectDisposedException.ThrowIf(disposed, this);
            // Another library may have written through DevicePointer with no change of status.
            if (status == ResidentArrayStatus.NoAction && exposedDevice != null)
                status = ResidentArrayStatus.HostNeedsRefresh;
            Download();
        }
    }

    /// <summary>
    /// Copies the host's data to the device, unless the device's is newer. With no GPU it does nothing.
    /// </summary>
    public void RefreshDevice() => Whole.RefreshWholeDevice();

    void RefreshWholeDevice()
    {
        using Turn turn = Turn.For(this, writes: false);
        lock (gate)
        {
            ObjectDisposedException.ThrowIf(disposed, this);
            if (!cuda.IsCudaAvailable()) return;
            // The caller may have written through an array or pointer that it took earlier.
            if (status == ResidentArrayStatus.NoAction) status = ResidentArrayStatus.DeviceNeedsRefresh;
            Refresh(CurrentGpu, upload: true);
        }
    }

    /// <summary>
    /// Frees the device copy and lets go of the host copy. It waits for the calls that are using them. A slice
    /// owns neither, so for it this does nothing.
    /// </summary>
    public void Dispose()
    {
        if (IsSlice) return;
        using (Turn.For(this, writes: true)) DisposeInTurn();
    }

    internal void DisposeInTurn()
    {
        lock (gate)
        {
            disposed = true;
            Free();
            host = null;
        }
        GC.SuppressFinalize(this);
    }

    private protected abstract Array NewHostArray();

    /// <summary>Whether a call that is given the host copy is to take it for this array.</summary>
    private protected virtual bool OwnsHostCopy => true;

    internal abstract Type ElementType { get; }

    private protected virtual IntPtr AllocateOn(Gpu target, long bytes) => target.Allocate(bytes);

    private protected virtual void FreeOn(Gpu target, IntPtr address) => target.Free(address);

    private protected virtual void CopyToDevice(Stager stager, IntPtr to) =>
        stager.Upload(to, ref Bytes.OfArray(HostCopy), Size);

    private protected virtual void CopyToHost(Stager stager, IntPtr from) =>
        stager.Download(ref Bytes.OfArray(HostCopy), from, Size);

    internal bool Overlaps(ResidentArray other) =>
        Whole == other.Whole && (this == other || Offset < other.Offset + other.Size && other.Offset < Offset + Size);

    internal static IntPtr AddressOf(Array pinned) => (IntPtr)Unsafe.AsPointer(ref Bytes.OfArray(pinned));

    /// <summary>An array as a value of this type. A resident array that is made for it must never reach a satellite.</summary>
    internal static object Around(Array array, Type type)
    {
        if (type.IsArray) return array;
        Type made = type.IsAbstract ? typeof(ResidentArrayGeneric<>).MakeGenericType(type.GenericTypeArguments) : type;
        var resident = (ResidentArray)Activator.CreateInstance(made, array.LongLength)!;
        resident.host = array;
        return resident;
    }

    /// <summary>The resident array whose host copy this is, if any.</summary>
    [MethodImpl(Call.Hot)]
    internal static ResidentArray? Owning(Array array) =>
        ResidentMemory.Find(AddressOf(array)) is { Array: var owner } && owner.host == array ? owner : null;

    /// <summary>
    /// Whether a call on that GPU has to make a device copy there, which no other call may be using then.
    /// </summary>
    internal bool MustMoveTo(Gpu? target) => target != null && gpu != target;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    internal Array HostForReading() =>
        status != ResidentArrayStatus.HostNeedsRefresh && host is { } array ? array : Fetch(writes: false);

    // A store to the status each time would make parallel writers fight over the cache line.
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    internal Array HostForWriting() =>
        status == ResidentArrayStatus.DeviceNeedsRefresh && host is { } array ? array : Fetch(writes: true);

    Array Fetch(bool writes)
    {
        // A kernel that only reads the device copy is not disturbed by a write to the host's.
        using Turn turn = Turn.For(this, writes: false);
        return UseHost(writes);
    }

    /// <summary>Copies a range from the newer copy, so that a few elements cost no download of them all.</summary>
    internal void CopyRange(ref byte to, long offset, long bytes)
    {
        using Turn turn = Turn.For(this, writes: false);
        lock (gate)
        {
            if (status != ResidentArrayStatus.HostNeedsRefresh || Home is not { } home)
            {
                Bytes.Copy(ref to, ref Unsafe.Add(ref Bytes.OfArray(UseHost(writes: false)), (nint)offset), bytes);
                return;
            }
            WaitForUnseenWork();
            using var scope = home.Enter();
            using CallProfile? profile = CallProfile.BeginCopy(home);
            home.Stager.Download(ref to, device + (nint)offset, bytes);
        }
    }

    /// <summary>The host copy, refreshed, for a caller that has its turn.</summary>
    internal virtual Array UseHost(bool writes)
    {
        lock (gate)
        {
            Array array = HostCopy;
            Download();
            if (writes) status = ResidentArrayStatus.DeviceNeedsRefresh;
            return array;
        }
    }

    /// <summary>
    /// The device copy, for a caller that has its turn. A capture does not <paramref name="upload"/>: each replay does.
    /// </summary>
    [MethodImpl(Call.Hot)]
    internal virtual IntPtr UseDevice(Gpu target, bool onStream, bool upload = true)
    {
        // The default stream does not wait for a non-blocking one.
        if (queued && !onStream) Settle();
        bool isFresh = gpu == target && status != ResidentArrayStatus.DeviceNeedsRefresh && !isUploading;
        return isFresh ? device : RefreshInGate(target, upload);
    }

    IntPtr RefreshInGate(Gpu target, bool upload)
    {
        lock (gate) return Refresh(target, upload);
    }

    /// <summary>
    /// The same, for a call that was given the host copy. The application holds that and may write it at any time,
    /// so it is always uploaded, and stays the newer one.
    /// </summary>
    internal IntPtr UseDeviceForHostCopy(Gpu target, bool onStream)
    {
        lock (gate)
        {
            UseHost(writes: true);
            IntPtr address = UseDevice(target, onStream);
            status = ResidentArrayStatus.DeviceNeedsRefresh;
            return address;
        }
    }

    [MethodImpl(Call.Hot)]
    internal virtual void NoteLaunch(bool writes, bool waited)
    {
        if (!waited) queued = true;
        if (writes) status = ResidentArrayStatus.HostNeedsRefresh;
    }

    void ListHost(Array array) => listedHost ??= ResidentMemory.Add(this, AddressOf(array), null);

    void Download()
    {
        if (status != ResidentArrayStatus.HostNeedsRefresh) return;
        if (Home is { } home)
        {
            WaitForUnseenWork();
            using var scope = home.Enter();
            using CallProfile? profile = CallProfile.BeginCopy(home);
            CopyToHost(home.Stager, device);
        }
        status = ResidentArrayStatus.NoAction;
    }

    IntPtr Refresh(Gpu target, bool upload)
    {
        ObjectDisposedException.ThrowIf(disposed, this);
        using var scope = target.Enter();
        if (gpu != target) MoveTo(target);
        if (upload && status == ResidentArrayStatus.DeviceNeedsRefresh) Upload(target);
        return device;
    }

    // The status changes first, so that a host write that comes too late for this upload asks for another.
    void Upload(Gpu target)
    {
        if (host != null) WaitForUnseenWork();
        using CallProfile? profile = CallProfile.BeginCopy(target);
        isUploading = true;
        status = ResidentArrayStatus.NoAction;
        Uploads++;
        try
        {
            if (host != null) CopyToDevice(target.Stager, device);
        }
        catch
        {
            status = ResidentArrayStatus.DeviceNeedsRefresh;
            throw;
        }
        finally
        {
            isUploading = false;
        }
    }

    void MoveTo(Gpu target)
    {
        Download();
        FreeDevice();
        // An empty array still needs an address, to differ from null.
        IntPtr address = AllocateOn(target, Math.Max(Size, 1));
        try
        {
            if (host == null) target.Stager.Clear(address, Size);
        }
        catch
        {
            FreeOn(target, address);
            throw;
        }
        status = host == null ? ResidentArrayStatus.NoAction : ResidentArrayStatus.DeviceNeedsRefresh;
        device = address;
        gpu = target;
    }

    /// <summary>Waits for the kernels that nobody waited for, and throws the exception of one that faulted.</summary>
    private protected void WaitForUnseenWork()
    {
        if (queued || exposedDevice != null) Settle();
    }

    // The streams that used the array may have been destroyed, and an event for each launch would cost more than this.
    void Settle()
    {
        queued = false;
        Home?.Synchronize();
    }

    void FreeDevice()
    {
        exposedDevice?.Remove();
        if (gpu != null) FreeOn(gpu, device);
        (gpu, device, exposedDevice) = (null, 0, null);
    }

    void Free()
    {
        listedHost?.Remove();
        FreeDevice();
    }
}
