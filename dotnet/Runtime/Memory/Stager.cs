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
    // Pieces of 512 KiB and of 8 MiB both measured slower. Twelve lanes fill the bus.
    const int MinPieceBytes = Transfer.MaxComparedBytes, MaxPieceBytes = Transfer.MaxGroupBytes;
    const int BytesPerLane = 1 << 20;
    static readonly int MaxLanes = Math.Clamp(Environment.ProcessorCount * 3 / 4, 1, 12);
    // Data that is made on the way waits for the cores, not the bus, and gains from buffers that stay in their caches.
    const int MaxMadePieceBytes = 512 << 10;
    static readonly int MaxMakingLanes = Math.Clamp(Environment.ProcessorCount - 1, 1, 15);
    // A smaller result is worth having in the cache.
    const long MinUncachedBytes = 16 << 20;

    sealed class Lane
    {
        public IntPtr Stream, Buffers;
        public readonly IntPtr[] Events = new IntPtr[2];
        public readonly SemaphoreSlim Start = new(0);

        public byte* Buffer(int turn) => (byte*)Buffers + turn * MaxPieceBytes;
    }

    /// <summary>What one copy on the bus moves: a part of a transfer, or several that follow each other.</summary>
    record struct Piece(IntPtr Device, long Bytes, int First, int Last);

    /// <summary>Writes the unit at an offset into a buffer, on any thread. Gives false if it cannot.</summary>
    public delegate bool Writer(long offset, byte* buffer);

    readonly List<Lane> lanes = [];
    readonly CountdownEvent working = new(0);

    // The copy in progress. Copies take turns, since they would share the bus anyway.
    List<Transfer> transfers = null!;
    readonly List<Transfer> single = [];
    readonly List<Piece> pieces = [];
    /// <summary>The transfers that need no staging.</summary>
    readonly List<int> pageLocked = [];
    long bytes;
    int claimed;
    bool uploading;
    volatile cudaError_t failure;
    /// <summary>What stands for the transfers, if the data is made on the way.</summary>
    (Writer Write, int UnitBytes, IntPtr Start)? source;
    /// <summary>The pieces from this one on are not needed, or could not be made.</summary>
    int end;

    public void Upload(IntPtr to, ref byte from, long count) => Copy(to, ref from, count, upload: true);

    public void Download(ref byte to, IntPtr from, long count) => Copy(from, ref to, count, upload: false);

    public void Upload(List<Transfer> ranges) => Copy(ranges, upload: true);

    public void Download(List<Transfer> ranges) => Copy(ranges, upload: false);

    /// <summary>
    /// Uploads what is made on the way, in units of which the last may be short. If one cannot be made it stops early.
    /// Gives how many bytes from the start have arrived.
    /// </summary>
    public long Upload(IntPtr to, long count, int unitBytes, Writer write)
    {
        int laneCount = (int)Math.Clamp(count / MaxMadePieceBytes, 1, MaxMakingLanes);
        long pieceBytes = Math.Max(MaxMadePieceBytes / unitBytes, 1) * unitBytes;
        using var mode = IgnoreCaptures();
        lock (lanes)
        {
            pieces.Clear();
            pageLocked.Clear();
            AddPieces(to, count, pieceBytes, 0);
            (source, uploading) = ((write, unitBytes, to), true);
            try
            {
                CopyPieces(laneCount);
            }
            finally
            {
                source = null;
            }
            long arrived = Math.Min(end * pieceBytes, count);
            Profile.Uploaded(arrived);
            return arrived;
        }
    }

    public void Clear(IntPtr address, long count)
    {
        using var mode = IgnoreCaptures();
        lock (lanes)
        {
            AddLanes(1);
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
        lock (lanes)
            fixed (byte* pinned = &managed)
            {
                single.Clear();
                single.Add(new Transfer(null, (IntPtr)pinned, address, count));
                Copy(single, upload);
            }
    }

    void Copy(List<Transfer> ranges, bool upload)
    {
        long total = 0;
        foreach (Transfer range in ranges) total += range.Bytes;
        if (total == 0) return;
        if (upload) Profile.Uploaded(total);
        else Profile.Downloaded(total);
        using var mode = IgnoreCaptures();
        lock (lanes)
        {
            int count = (int)Math.Clamp(total / BytesPerLane, 1, MaxLanes);
            (transfers, bytes, uploading) = (ranges, total, upload);
            CutIntoPieces(Math.Clamp(Bytes.Align(total / (4 * count), 4096), MinPieceBytes, MaxPieceBytes));
            CopyPieces(count);
        }
    }

    void CopyPieces(int laneCount)
    {
        (claimed, end, failure) = (0, pieces.Count, 0);
        laneCount = Math.Clamp(pieces.Count, 1, laneCount);
        // From here on nothing throws, so a download that fails for want of lanes has stored nothing.
        AddLanes(laneCount);
        working.Reset(laneCount - 1);
        for (int i = 1; i < laneCount; i++) lanes[i].Start.Release();
        foreach (int index in pageLocked) CopyDirectly(transfers[index]);
        Work(lanes[0]);
        working.Wait();
        transfers = single;
        failure.Check(uploading ? "copy to the GPU" : "copy from the GPU");
    }

    [MethodImpl(Call.Hot)]
    void CutIntoPieces(long pieceBytes)
    {
        pieces.Clear();
        pageLocked.Clear();
        for (int i = 0; i < transfers.Count; i++)
        {
            Transfer range = transfers[i];
            if (range.Original == 0 && range.IsPageLocked) pageLocked.Add(i);
            else if (range.Rows != null) pieces.Add(new Piece(range.Device, range.Bytes, i, i));
            else if (range.FollowsLast && pieces is [.., var last] && last.Last == i - 1
                && range.Device + range.Bytes - last.Device is var joined && joined <= pieceBytes)
                pieces[^1] = last with { Bytes = joined, Last = i };
            else AddPieces(range.Device, range.Bytes, pieceBytes, i);
        }
    }

    void AddPieces(IntPtr device, long count, long pieceBytes, int transfer)
    {
        for (long at = 0; at < count; at += pieceBytes)
            pieces.Add(new Piece(device + (nint)at, Math.Min(pieceBytes, count - at), transfer, transfer));
    }

    void CopyDirectly(in Transfer range)
    {
        var host = (byte*)Unsafe.AsPointer(ref range.Start);
        if (uploading) Note(cuMemcpyHtoDAsync_v2(range.Device, host, range.Bytes, lanes[0].Stream));
        else Note(cuMemcpyDtoHAsync_v2(host, range.Device, range.Bytes, lanes[0].Stream));
    }

    void Work(Lane lane)
    {
        int previous = -1;
        for (int turn = 0; ; turn ^= 1)
        {
            int next = Interlocked.Increment(ref claimed) - 1;
            bool more = next < Volatile.Read(ref end) && failure == 0;
            if (more)
            {
                Piece piece = pieces[next];
                byte* buffer = lane.Buffer(turn);
                if (uploading)
                {
                    Note(cuEventSynchronize(lane.Events[turn]));
                    if (source == null) Move(piece, buffer);
                    else if (!TryMake(piece, buffer))
                    {
                        lock (pieces) end = Math.Min(end, next);
                        break;
                    }
                    Note(cuMemcpyHtoDAsync_v2(piece.Device, buffer, piece.Bytes, lane.Stream));
                }
                else Note(cuMemcpyDtoHAsync_v2(buffer, piece.Device, piece.Bytes, lane.Stream));
                Note(cuEventRecord(lane.Events[turn], lane.Stream));
            }
            if (!uploading && previous >= 0)
            {
                Note(cuEventSynchronize(lane.Events[turn ^ 1]));
                if (failure == 0) Move(pieces[previous], lane.Buffer(turn ^ 1));
            }
            if (!more) break;
            previous = next;
        }
        Note(cuStreamSynchronize(lane.Stream));
    }

    bool TryMake(Piece piece, byte* buffer)
    {
        var (write, unitBytes, start) = source!.Value;
        try
        {
            for (long at = 0; at < piece.Bytes; at += unitBytes)
                if (!write(piece.Device - start + at, buffer + at)) return false;
            return true;
        }
        catch (OutOfMemoryException)
        {
            // On a lane's thread it would end the process. The caller meets it again on its slower way.
            return false;
        }
    }

    /// <summary>Copies between a lane's buffer and the host's memory.</summary>
    [MethodImpl(Call.Hot)]
    void Move(Piece piece, byte* buffer)
    {
        for (int i = piece.First; i <= piece.Last; i++)
            if (transfers[i].Rows is not { } rows) Move(transfers[i], piece, buffer);
            else
                for (int row = 0; row < rows.Count; row++) Move(rows.TransferOf(row), piece, buffer);
    }

    [MethodImpl(Call.Hot)]
    void Move(in Transfer range, Piece piece, byte* buffer)
    {
        long skipped = Math.Max(piece.Device - range.Device, 0), at = range.Device + skipped - piece.Device;
        long count = Math.Min(range.Bytes - skipped, piece.Bytes - at);
        fixed (byte* host = &range.Start)
            if (uploading) NativeMemory.Copy(host + skipped, buffer + at, (nuint)count);
            else if (range.Element is not { } element) Store(host + skipped, buffer + at, count);
            else Changes.Store(element, count / element.Size, ref *host, buffer + at, (byte*)range.Original);
        // From the buffer, since the host may be writing to the array.
        if (uploading && range.Original != 0) Store((byte*)range.Original, buffer + at, count);
    }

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
