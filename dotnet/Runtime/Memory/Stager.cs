using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics.X86;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Copies between pageable memory and a GPU. One core moves memory several times slower than the bus does, so a large
/// copy is cut into pieces for several lanes. A lane is a thread with a stream and two page-locked buffers: it works on
/// one while the other is on the bus. The caller is the first lane. Every method returns when its work has ended.
/// </summary>
internal sealed unsafe class Stager(Gpu gpu)
{
    // Pieces of 512 KiB and of 8 MiB both measured slower, and more lanes gained under a tenth.
    const int MinPieceBytes = 256 << 10, MaxPieceBytes = 2 << 20, BytesPerLane = 1 << 20;
    static readonly int MaxLanes = Math.Clamp(Environment.ProcessorCount / 2, 1, 8);
    // A smaller result is worth having in the cache.
    const long MinUncachedBytes = 16 << 20;

    sealed class Lane
    {
        public IntPtr Stream, Buffers;
        public readonly IntPtr[] Events = new IntPtr[2];
        public readonly SemaphoreSlim Start = new(0);

        public byte* Buffer(int turn) => (byte*)Buffers + turn * MaxPieceBytes;
    }

    readonly List<Lane> lanes = [];
    readonly CountdownEvent working = new(0);

    // The copy in progress. Copies take turns, since they would share the bus anyway.
    byte* host;
    IntPtr device;
    long bytes, pieceBytes, claimed;
    bool uploading;
    volatile cudaError_t failure;

    public void Upload(IntPtr to, ref byte from, long count) => Copy(to, ref from, count, upload: true);

    public void Download(ref byte to, IntPtr from, long count) => Copy(from, ref to, count, upload: false);

    public void Clear(IntPtr address, long count)
    {
        using var mode = IgnoreCaptures();
        lock (lanes)
        {
            // The download that follows must not fail for want of lanes, with other results already stored.
            AddLanes(LanesFor(count));
            cuMemsetD8Async(address, 0, count, lanes[0].Stream).Check("clear device memory");
            cuStreamSynchronize(lanes[0].Stream).Check("clear device memory");
        }
    }

    /// <summary>Ends the threads of a GPU that is lost.</summary>
    public void Stop()
    {
        lock (lanes)
            foreach (Lane lane in lanes) lane.Start.Release();
    }

    void Copy(IntPtr address, ref byte managed, long count, bool upload)
    {
        if (count == 0) return;
        if (upload) Profile.Uploaded(count);
        else Profile.Downloaded(count);
        using var mode = IgnoreCaptures();
        lock (lanes)
            fixed (byte* pinned = &managed)
            {
                host = pinned;
                (device, bytes, uploading, claimed, failure) = (address, count, upload, 0, 0);
                if (PageLocked.BytesFrom((IntPtr)pinned) >= count) CopyDirectly();
                else CopyInPieces();
                failure.Check(upload ? "copy to the GPU" : "copy from the GPU");
            }
    }

    void CopyDirectly()
    {
        AddLanes(1);
        IntPtr stream = lanes[0].Stream;
        if (uploading) Note(cuMemcpyHtoDAsync_v2(device, host, bytes, stream));
        else Note(cuMemcpyDtoHAsync_v2(host, device, bytes, stream));
        Note(cuStreamSynchronize(stream));
    }

    static int LanesFor(long bytes) => (int)Math.Clamp(bytes / BytesPerLane, 1, MaxLanes);

    void CopyInPieces()
    {
        int count = LanesFor(bytes);
        AddLanes(count);
        pieceBytes = Math.Clamp(Bytes.Align(bytes / (4 * count), 4096), MinPieceBytes, MaxPieceBytes);
        working.Reset(count - 1);
        for (int i = 1; i < count; i++) lanes[i].Start.Release();
        Work(lanes[0]);
        working.Wait();
    }

    void Work(Lane lane)
    {
        long previous = -1;
        for (int turn = 0; ; turn ^= 1)
        {
            long offset = Interlocked.Add(ref claimed, pieceBytes) - pieceBytes;
            bool more = offset < bytes && failure == 0;
            if (more)
            {
                byte* buffer = lane.Buffer(turn);
                if (uploading)
                {
                    Note(cuEventSynchronize(lane.Events[turn]));
                    NativeMemory.Copy(host + offset, buffer, (nuint)PieceAt(offset));
                    Note(cuMemcpyHtoDAsync_v2(device + (nint)offset, buffer, PieceAt(offset), lane.Stream));
                }
                else Note(cuMemcpyDtoHAsync_v2(buffer, device + (nint)offset, PieceAt(offset), lane.Stream));
                Note(cuEventRecord(lane.Events[turn], lane.Stream));
            }
            if (!uploading && previous >= 0)
            {
                Note(cuEventSynchronize(lane.Events[turn ^ 1]));
                if (failure == 0) Store(host + previous, lane.Buffer(turn ^ 1), PieceAt(previous));
            }
            if (!more) break;
            previous = offset;
        }
        Note(cuStreamSynchronize(lane.Stream));
    }

    long PieceAt(long offset) => Math.Min(pieceBytes, bytes - offset);

    // Stores that bypass the cache do not first read the line that they replace.
    [MethodImpl(Call.Hot)]
    void Store(byte* to, byte* from, long count)
    {
        long done = 0;
        if (bytes >= MinUncachedBytes && Avx.IsSupported && count >= 128)
        {
            done = -(long)to & 63;
            NativeMemory.Copy(from, to, (nuint)done);
            for (; done + 64 <= count; done += 64)
            {
                Avx.StoreAlignedNonTemporal(to + done, Avx.LoadVector256(from + done));
                Avx.StoreAlignedNonTemporal(to + done + 32, Avx.LoadVector256(from + done + 32));
            }
            Sse.StoreFence();
        }
        NativeMemory.Copy(from + done, to + done, (nuint)(count - done));
    }

    void Note(cudaError_t error)
    {
        if (error != 0) failure = error;
    }

    void AddLanes(int count)
    {
        while (lanes.Count < count)
        {
            var lane = new Lane { Buffers = Gpu.AllocatePageLocked(2 * MaxPieceBytes) };
            cuStreamCreate(out lane.Stream, cuda.cudaStreamNonBlocking).Check("create a stream");
            for (int i = 0; i < lane.Events.Length; i++)
                cuEventCreate(out lane.Events[i], cudaEventFlags.cudaEventDisableTiming).Check("create an event");
            if (lanes.Count > 0) new Thread(Serve) { IsBackground = true, Name = "Hybridizer copy" }.UnsafeStart(lane);
            lanes.Add(lane);
        }
    }

    void Serve(object? state)
    {
        var lane = (Lane)state!;
        cuCtxSetCurrent(gpu.Context);
        using var mode = IgnoreCaptures();
        for (lane.Start.Wait(); !gpu.IsLost; lane.Start.Wait())
        {
            Work(lane);
            working.Signal();
        }
    }
}
