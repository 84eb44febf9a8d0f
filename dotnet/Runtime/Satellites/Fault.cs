using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary><c>hyb::fault</c>, which docs/satellite.md describes, and the exception that it stands for.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct Fault
{
    public const int MaxValues = 8;

    public int Claimed, Site, Caller;
    public dim3 Block, Thread;
    public int Unused;
    public fixed long Values[MaxValues];

    public Exception ToException(Satellite satellite, CancellationToken cancelled = default, bool wasQueued = false)
    {
        SiteEntry[] sites = satellite.Manifest.Sites;
        if ((uint)Site >= (uint)sites.Length)
            return new InvalidOperationException(
                "A kernel overwrote its fault record. Compile without --unchecked, and look at its pointers.");
        SiteEntry site = sites[Site];
        if (site.Exception?.StartsWith("System.TypeInitializationException,") == true && site.Parameter != null
            && satellite.FindType(site.Parameter) is { } owner && StaticConstructors.FailureOf(owner) is { } failure)
            return new TypeInitializationException(failure.TypeName, failure.InnerException);
        SiteEntry place = site.File == null && (uint)Caller < (uint)sites.Length ? sites[Caller] : site;

        string line = place.File == null ? "" : $"at {place.File}:{place.Line}, ";
        string method = place.Method == null ? "" : $"in {place.Method}, ";
        Exception exception;
        fixed (long* values = Values)
            exception = new ThrownException(satellite, canRead: !wasQueued).Make(
                site, values, site.IsObject ? (IntPtr)values[MaxValues - 1] : 0,
                $" [{line}{method}block {Block}, thread {Thread}]", cancelled);
        if (place.File != null) (exception.Data["File"], exception.Data["Line"]) = (place.File, place.Line);
        (exception.Data["Block"], exception.Data["Thread"]) = (Block, Thread);
        return exception;
    }
}

/// <summary>The arguments of a site that faults or prints.</summary>
internal static class SiteValues
{
    public static Type TypeOf(Satellite satellite, int index) =>
        satellite.TypeNamed(satellite.Manifest.Types[index].Name);

    /// <summary>The value whose bytes are the low end of <paramref name="bits"/>.</summary>
    public static object Box(Type type, long bits)
    {
        if (!type.IsValueType) return type.IsPointer ? (IntPtr)bits : type.ToString();
        object box = RuntimeHelpers.GetUninitializedObject(type);
        Bytes.Copy(
            ref Bytes.OfObject(box), ref Unsafe.As<long, byte>(ref bits), Math.Min(Layout.SizeOf(type), sizeof(long)));
        return box;
    }
}
