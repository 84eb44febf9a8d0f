using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A resident array whose host copy is one or more of the application's own arrays. Nothing tells us when the host
/// writes those, so it keeps their checksums from the upload on, and compares them when the arrays go back.
/// </summary>
/// <remarks>
/// In a Debug build it is <i>watched</i>: each call compares checksums too, also on the CPU flavor. Once the host's
/// elements are stale they are replaced by poison, so that a read shows, and so does a write of the values that they
/// had.
/// </remarks>
internal sealed class KeptBlock : ResidentArray
{
    /// <summary>
    /// A Debug build has to stay usable, so a call on a GPU looks at no more, and the next goes on from there.
    /// </summary>
    const int ChunksPerCall = 4;
    /// <summary>
    /// Otherwise one chunk is compared by this call and each power of two after it, so a long run fails early.
    /// </summary>
    const int FirstCheckedCall = 16;
    /// <summary>The unit of its length, since it may have more bytes than an array has elements.</summary>
    const int UnitBytes = 256;

    public readonly HostArrays Arrays;
    /// <summary>The scopes that hold it.</summary>
    public int Holders;

    readonly bool isWatched;
    readonly FieldInfo? foundIn;
    Block? memory;
    /// <summary>Null while the host may write the arrays.</summary>
    uint[]? checksums;
    int nextChunk;
    long calls;

    public KeptBlock(List<ReachedArray> arrays, bool isWatched)
        : base(Bytes.Align(Place(arrays), UnitBytes) / UnitBytes, UnitBytes)
    {
        var kept = new KeptArray[arrays.Count];
        Place(arrays, (i, offset) => kept[i] = new KeptArray(this, arrays[i].Array, offset, arrays[i].Bytes));
        (Arrays, this.isWatched, foundIn, host) = (new HostArrays(kept), isWatched, arrays[0].Field, arrays[0].Array);
        Status = ResidentArrayStatus.DeviceNeedsRefresh;
    }

    /// <summary>Lays the arrays end to end, a longer one on a cache line, and gives their end.</summary>
    static long Place(List<ReachedArray> arrays, Action<int, long>? placed = null)
    {
        long end = 0;
        for (int i = 0; i < arrays.Count; i++)
        {
            var (bytes, element) = (arrays[i].Bytes, arrays[i].ElementBytes);
            long offset = Bytes.Align(end, bytes >= 512 ? 128 : Math.Clamp(element & -element, 16, 128));
            placed?.Invoke(i, offset);
            end = offset + bytes;
        }
        return end;
    }

    internal override Type ElementType => typeof(byte);

    private protected override Array NewHostArray() => Arrays.All[0].Array;

    /// <summary>
    /// Gives the arrays back to the host, and only then throws what went wrong. The caller has its turn.
    /// </summary>
    public void CopyBack(bool wasWritten)
    {
        lock (gate)
        {
            if (host == null) return;
            using CallProfile? profile = Home is { } gpu ? CallProfile.BeginCopy(gpu) : null;
            bool hasResults = Status == ResidentArrayStatus.HostNeedsRefresh;
            try
            {
                WaitForUnseenWork();
            }
            finally
            {
                checksums = null;
                base.UseHost(writes: true);
            }
            if (hasResults && Home == null)
                throw new InvalidOperationException($"The results in {Description} were lost when the GPU was reset.");
            if (wasWritten)
                throw new InvalidOperationException(
                    $"The host wrote to {Description} while kernels were using it. A GPU does not see such a write" +
                    $"{(hasResults ? ", and its results have replaced it" : "")}. Call CopyBack on the result of Keep" +
                    " before the host uses a kept array, or make the change in a kernel.");
        }
    }

    /// <summary>For a call on the CPU flavor, which works on the arrays themselves.</summary>
    internal override Array UseHost(bool writes)
    {
        lock (gate)
        {
            if (writes || isWatched || Status == ResidentArrayStatus.HostNeedsRefresh) CopyBack(WasWritten());
            return HostCopy;
        }
    }

    /// <summary>Follows such a call, once it has stored its results.</summary>
    public void Watch()
    {
        if (!isWatched) return;
        lock (gate) checksums ??= Arrays.Checksums();
    }

    [MethodImpl(Call.Hot)]
    internal override IntPtr UseDevice(Gpu target, bool onStream, bool upload = true)
    {
        if (checksums != null && (MustMoveTo(target) || IsCheckDue() && WasSomeWritten()))
            lock (gate) CopyBack(WasWritten());
        return base.UseDevice(target, onStream, upload);
    }

    [MethodImpl(Call.Hot)]
    internal override void NoteLaunch(bool writes, bool waited)
    {
        if (isWatched && writes && Status != ResidentArrayStatus.HostNeedsRefresh) Poison();
        base.NoteLaunch(writes, waited);
    }

    void Poison()
    {
        lock (gate)
        {
            // A write that no call has come across yet must still be found.
            if (WasWritten()) return;
            Arrays.FillWithPoison();
            checksums = Arrays.Checksums();
        }
    }

    /// <summary>Compares all the checksums, on other threads while this one does something else.</summary>
    public bool WasWritten(Action? meanwhile = null)
    {
        if (checksums is { } expected) return !expected.AsSpan().SequenceEqual(Arrays.Checksums(meanwhile));
        meanwhile?.Invoke();
        return false;
    }

    [MethodImpl(Call.Inline)]
    bool IsCheckDue() => isWatched || ++calls >= FirstCheckedCall && long.IsPow2(calls);

    bool WasSomeWritten()
    {
        lock (gate)
            for (int i = 0; checksums != null && i < Math.Min(isWatched ? ChunksPerCall : 1, checksums.Length); i++)
            {
                if (Arrays.ChecksumOf(nextChunk) != checksums[nextChunk]) return true;
                nextChunk = (nextChunk + 1) % checksums.Length;
            }
        return false;
    }

    string Description
    {
        get
        {
            Array array = Arrays.All[0].Array;
            string element = array.GetType().GetElementType()!.Name;
            string what = Arrays.All.Length > 1
                ? $"one of the arrays of {element}"
                : $"the {element}[{string.Join(", ", Enumerable.Range(0, array.Rank).Select(array.GetLength))}]";
            return $"{what} that Keep {(foundIn == null ? "was given" : $"found in '{Layout.SourceName(foundIn)}'")}";
        }
    }

    // Memory from the pool makes a short Keep cheap, and its addresses recur, so the graphs of plans serve again.
    private protected override IntPtr AllocateOn(Gpu target, long bytes) =>
        (memory = target.Buffers.Rent(bytes)).Address;

    private protected override void FreeOn(Gpu target, IntPtr address)
    {
        if (!target.IsLost) memory!.Return();
    }

    private protected override void CopyToDevice(Stager stager, IntPtr to) =>
        checksums = Arrays.Checksums(meanwhile: () => stager.Upload(Arrays.TransfersAt(to)));

    private protected override void CopyToHost(Stager stager, IntPtr from) => stager.Download(Arrays.TransfersAt(from));
}
