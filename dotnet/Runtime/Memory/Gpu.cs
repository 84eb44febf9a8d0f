using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>One GPU's primary context, and what the runtime keeps in it.</summary>
internal sealed unsafe class Gpu
{
    const int MaxBusyBlocks = 256;
    const long MaxBusyBytes = 1L << 30;

    // Empty until a GPU is used, so that the CPU flavor never starts the driver.
    static Gpu?[] all = [];
    static readonly object allGate = new();

    public readonly int Ordinal;
    public readonly IntPtr Context;
    public readonly Pool Buffers, Mirrors;
    public readonly Reserves Reserves;
    public readonly Stager Stager;
    public readonly GpuLimits Limits;
    /// <summary>
    /// Whether kernels can use any host address, as on systems whose GPU shares the host's page tables.
    /// </summary>
    public readonly bool ReachesAllHostMemory;

    // Blocks of calls that did not wait. Each is free once its event has passed.
    readonly List<(Block? Block, IntPtr Stream, IntPtr Event, bool LastOfEvent)> busy = [];
    readonly Stack<IntPtr> idleEvents = new();
    long busyBytes;

    (WeakReference<Satellite> Satellite, IntPtr Record)[] queuedFaults = [];
    readonly object faultGate = new();

    /// <summary>Set by a reset, after which every address and handle from this context is void.</summary>
    public bool IsLost { get; private set; }

    Gpu(int ordinal, IntPtr context)
    {
        (Ordinal, Context) = (ordinal, context);
        cuDeviceTotalMem_v2(out size_t total, ordinal);
        Buffers = new GpuPool(this, mirrored: false, Math.Min((long)total / 4, 4L << 30));
        Mirrors = new GpuPool(this, mirrored: true, 256L << 20);
        cuDeviceGetAttribute(out int pages, cudaDeviceAttr.cudaDevAttrConcurrentManagedAccess, ordinal);
        Reserves = new GpuReserves(this, (long)total, pagesOnDemand: pages != 0);
        Stager = new Stager(this);
        Limits = new GpuLimits(ordinal);
        cuDeviceGetAttribute(out int reaches, cudaDeviceAttr.cudaDevAttrPageableMemoryAccess, ordinal);
        ReachesAllHostMemory = reaches != 0;
    }

    public static cudaError_t Validate(int ordinal) =>
        Status != 0 ? Status : (uint)ordinal < (uint)DeviceCount ? 0 : cudaError_t.cudaErrorInvalidDevice;

    public static Gpu? AnyInUse => Array.Find(all, static gpu => gpu != null);

    static Gpu? InUse(int ordinal) => (uint)ordinal < (uint)all.Length ? all[ordinal] : null;

    public static cudaError_t TryGet(int ordinal, out Gpu? gpu)
    {
        if ((gpu = InUse(ordinal)) != null) return 0;
        cudaError_t error = Validate(ordinal);
        if (error != 0) return error;
        lock (allGate)
        {
            if (all.Length == 0) all = new Gpu?[DeviceCount];
            if (all[ordinal] == null && (error = cuDevicePrimaryCtxRetain(out IntPtr context, ordinal)) == 0)
                Volatile.Write(ref all[ordinal], new Gpu(ordinal, context));
            gpu = all[ordinal];
            return error;
        }
    }

    [MethodImpl(Call.Hot)]
    public static Gpu Get(int ordinal)
    {
        if (InUse(ordinal) is { } known) return known;
        cudaError_t error = TryGet(ordinal, out Gpu? gpu);
        return gpu ?? throw CudaException.From(error, $"use GPU {ordinal}");
    }

    public static cudaError_t Reset(int ordinal)
    {
        lock (allGate)
        {
            if (InUse(ordinal) is { } gpu)
            {
                gpu.IsLost = true;
                gpu.Stager.Stop();
                all[ordinal] = null;
                PageLocked.RemoveAll(ordinal);
                ResidentMemory.RemoveAll(gpu);
                cuDevicePrimaryCtxRelease_v2(ordinal);
            }
            cudaError_t error = cuDevicePrimaryCtxReset_v2(ordinal);
            // Whether a reset mends a lost context is the driver's to say, by making a new one.
            if (error == 0 && ContextLoss.Explanation != null && TryGet(ordinal, out Gpu? fresh) == 0)
                using (fresh!.Enter())
                    if (cuCtxSynchronize() == 0) ContextLoss.Forget();
            return error;
        }
    }

    public static void TrimAll()
    {
        foreach (Gpu? gpu in all) gpu?.Trim();
    }

    /// <summary>Makes the context current. Disposing puts back the one that it replaced, if there was one.</summary>
    [MethodImpl(Call.Hot)]
    public Scope Enter()
    {
        IntPtr previous;
        cuCtxGetCurrent(&previous);
        if (previous == Context) return default;
        cuCtxSetCurrent(Context);
        return new Scope(previous);
    }

    public readonly struct Scope(IntPtr previous) : IDisposable
    {
        public void Dispose()
        {
            if (previous != 0) cuCtxSetCurrent(previous);
        }
    }

    public cudaError_t TryAllocate(out IntPtr address, long bytes)
    {
        using var mode = IgnoreCaptures();
        cudaError_t error = cuMemAlloc_v2(out address, bytes);
        if (error != cudaError_t.cudaErrorMemoryAllocation) return error;

        // The collector cannot see device memory run out, so unreachable resident arrays may be holding it.
        Trim();
        GC.Collect();
        GC.WaitForPendingFinalizers();
        return cuMemAlloc_v2(out address, bytes);
    }

    public IntPtr Allocate(long bytes)
    {
        cudaError_t error = TryAllocate(out IntPtr address, bytes);
        if (error == 0) return address;
        cuMemGetInfo_v2(out size_t free, out _);
        throw CudaException.From(error, $"allocate {bytes:N0} bytes on GPU {Ordinal}, which has {(long)free:N0} free");
    }

    /// <summary>Host memory that the device reaches at the same address.</summary>
    public static IntPtr AllocatePageLocked(long bytes)
    {
        using var mode = IgnoreCaptures();
        const cudaHostAllocFlags flags =
            cudaHostAllocFlags.cudaHostAllocPortable | cudaHostAllocFlags.cudaHostAllocMapped;
        cudaError_t error = cuMemHostAlloc(out IntPtr address, bytes, (uint)flags);
        if (error != 0) throw CudaException.From(error, $"allocate {bytes:N0} bytes of page-locked memory");
        return address;
    }

    /// <summary>Callable from any thread. It fails only once the context is broken, which other calls report.</summary>
    public void Free(IntPtr address, IntPtr pageLocked = 0)
    {
        if (IsLost) return;
        using var scope = Enter();
        using var mode = IgnoreCaptures();
        cuMemFree_v2(address);
        if (pageLocked != 0) cuMemFreeHost(pageLocked);
    }

    /// <summary>Returns the blocks to their pools once the work that is now on the stream has ended.</summary>
    public void ReturnLater(List<Block> blocks, IntPtr stream)
    {
        using var mode = IgnoreCaptures();
        lock (busy)
        {
            Reclaim(MaxBusyBytes);
            if (!idleEvents.TryPop(out IntPtr signal))
                cuEventCreate(out signal, cudaEventFlags.cudaEventDisableTiming).Check("create an event");
            cudaError_t error = cuEventRecord(signal, stream);
            if (error != 0) idleEvents.Push(signal);
            error.Check("record an event");
            for (int i = 0; i < blocks.Count; i++)
            {
                busy.Add((blocks[i], stream, signal, i == blocks.Count - 1));
                busyBytes += blocks[i].Bytes;
            }
            blocks.Clear();
        }
    }

    /// <summary>
    /// Device memory for work that is queued on a stream. A block that an earlier call on that stream still has will
    /// do, so a queue of calls shares one, and their graphs stay the same.
    /// </summary>
    public Block RentForStream(Pool pool, long bytes, IntPtr stream)
    {
        long size = Pool.SizeClass(bytes);
        lock (busy)
            foreach (ref var item in CollectionsMarshal.AsSpan(busy))
            {
                if (item.Stream != stream || item.Block is not { } block) continue;
                if (block.Bytes != size || block.Pool != pool) continue;
                // A handle can stand for another stream than it did.
                if (cuStreamWaitEvent(stream, item.Event, 0) != 0) break;
                (item.Block, busyBytes) = (null, busyBytes - size);
                return block;
            }
        return pool.Rent(bytes);
    }

    void Reclaim(long keepBytes)
    {
        while (busy is [var oldest, ..])
        {
            if (busyBytes > keepBytes || busy.Count > MaxBusyBlocks) cuEventSynchronize(oldest.Event);
            else if (cuEventQuery(oldest.Event) == cudaError_t.cudaErrorNotReady) return;
            busy.RemoveAt(0);
            busyBytes -= oldest.Block?.Bytes ?? 0;
            if (oldest.LastOfEvent) idleEvents.Push(oldest.Event);
            oldest.Block?.Return();
        }
    }

    void Trim()
    {
        using var scope = Enter();
        lock (busy) Reclaim(0);
        Buffers.Trim();
        Mirrors.Trim();
        Reserves.Trim();
    }

    /// <summary>Waits for every stream, and throws the exception of a queued kernel that faulted.</summary>
    public void Synchronize()
    {
        using var scope = Enter();
        using (Timing.OfWaiting()) cuCtxSynchronize().Check("wait for the GPU");
        ThrowQueuedFault();
    }

    /// <summary>Where the satellite's kernels record a fault when no call is waiting for them.</summary>
    public Fault* QueuedFault(Satellite satellite)
    {
        foreach (var (owner, record) in Volatile.Read(ref queuedFaults))
            if (owner.TryGetTarget(out Satellite? known) && known == satellite) return (Fault*)record;
        lock (faultGate)
        {
            var record = (Fault*)AllocatePageLocked(sizeof(Fault));
            *record = default;
            Volatile.Write(ref queuedFaults, [.. queuedFaults, (new(satellite), (IntPtr)record)]);
            return record;
        }
    }

    /// <summary>Follows each wait for queued work.</summary>
    public void ThrowQueuedFault()
    {
        Profile.CatchUp();
        foreach (var (owner, address) in Volatile.Read(ref queuedFaults))
        {
            var record = (Fault*)address;
            if (Volatile.Read(ref record->Claimed) == 0) continue;
            Fault fault;
            lock (faultGate)
            {
                // The kernel may still be filling in the record.
                cuCtxSynchronize().Check("wait for a kernel that faulted");
                fault = *record;
                *record = default;
            }
            if (fault.Claimed != 0 && owner.TryGetTarget(out Satellite? satellite))
                throw fault.ToException(satellite, wasQueued: true);
        }
    }
}
