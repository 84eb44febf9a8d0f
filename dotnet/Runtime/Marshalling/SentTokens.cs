using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The sources of the cancellation tokens that one call sends. Each raises a flag that the running kernel can see.</summary>
internal sealed unsafe class SentTokens
{
    /// <summary>Of <c>hyb::token_source</c>, which docs/satellite.md describes.</summary>
    const int ImageWords = 2 + 32 * 16;
    const long KnownToBeCancelled = long.MaxValue;
    const int FlagsInBlock = 1024;

    /// <summary>Stands for the class, which linked sources derive from.</summary>
    public static readonly CancellationTokenSource AnySource = new();

    readonly Dictionary<CancellationTokenSource, (IntPtr Address, CancellationTokenRegistration Registration)> sent = [];
    int* flags;

    /// <summary>What a kernel's <see cref="OperationCanceledException"/> is about.</summary>
    public CancellationToken Cancelled => TokenOf(sent.Keys.FirstOrDefault(static source => source.IsCancellationRequested));

    public IntPtr AddressOf(CancellationTokenSource source, long classId, Pack pack)
    {
        if (sent.TryGetValue(source, out var known)) return known.Address;
        if (sent.Count % FlagsInBlock == 0) flags = (int*)pack.RentMirrored(FlagsInBlock * sizeof(int)).Host;
        int* flag = flags + sent.Count % FlagsInBlock;
        *flag = 0;
        var registration = TokenOf(source).UnsafeRegister(static flag => Volatile.Write(ref *(int*)(IntPtr)flag!, 1), (IntPtr)flag);
        long* image = stackalloc long[ImageWords];
        new Span<long>(image, ImageWords).Fill(source.IsCancellationRequested ? KnownToBeCancelled : 0);
        (image[0], image[1]) = (classId, (long)flag);
        return (sent[source] = (pack.Add((byte*)image, ImageWords * sizeof(long)), registration)).Address;
    }

    /// <summary>The source that was sent to an address, if any.</summary>
    public CancellationTokenSource? At(IntPtr address) => sent.Count == 0 ? null : Find(address);

    CancellationTokenSource? Find(IntPtr address) => sent.FirstOrDefault(item => item.Value.Address == address).Key;

    /// <summary>Must come before the flags' memory is given back.</summary>
    public void Clear()
    {
        if (sent.Count == 0) return;
        foreach (var (_, registration) in sent.Values) registration.Dispose();
        sent.Clear();
    }

    // The Token property throws once the source is disposed of, though its tokens still work.
    static CancellationToken TokenOf(CancellationTokenSource? source) =>
        Unsafe.As<CancellationTokenSource?, CancellationToken>(ref source);
}
