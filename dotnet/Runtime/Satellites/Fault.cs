using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary><c>hyb::fault</c>, which docs/satellite.md describes, and the exception that it stands for.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct Fault
{
    const int MaxValues = 8, MaxStringLength = 1 << 16;

    public int Claimed, Site, Caller;
    public dim3 Block, Thread;
    public int Unused;
    public fixed long Values[MaxValues];

    public Exception ToException(Satellite satellite, CancellationToken cancelled = default)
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

        var values = new object?[Math.Min(site.Arguments.Length, MaxValues)];
        for (int i = 0; i < values.Length; i++)
        {
            Type type = SiteValues.TypeOf(satellite, site.Arguments[i]);
            values[i] = type == typeof(string)
                ? ReadString(satellite, (IntPtr)Values[i])
                : SiteValues.Box(type, Values[i]);
        }

        Type kind = site.Exception == null ? typeof(Exception) : satellite.TypeNamed(site.Exception);
        string text = site.Format == null ? DefaultMessage(kind) : string.Format(site.Format, values);
        string line = place.File == null ? "" : $"at {place.File}:{place.Line}, ";
        string method = place.Method == null ? "" : $"in {place.Method}, ";
        string message = $"{text} [{line}{method}block {Block}, thread {Thread}]";
        Exception exception = kind == typeof(OperationCanceledException)
            ? new OperationCanceledException(message, cancelled)
            : Create(kind, message, site.Parameter);
        if (place.File != null) (exception.Data["File"], exception.Data["Line"]) = (place.File, place.Line);
        (exception.Data["Block"], exception.Data["Thread"]) = (Block, Thread);
        return exception;
    }

    static string? ReadString(Satellite satellite, IntPtr image)
    {
        bool Read(void* to, int offset, int bytes)
        {
            if (satellite.Flavor == HybridizerFlavor.CUDA)
                return Driver.cuMemcpy((IntPtr)to, image + offset, bytes) == 0;
            NativeMemory.Copy((byte*)image + offset, to, (nuint)bytes);
            return true;
        }

        const string unreadable = "(a string that cannot be read)";
        if (image == 0) return null;
        int length;
        if (!Read(&length, ClassLayout.StringLengthOffset, sizeof(int)) || length < 0) return unreadable;
        var units = new char[Math.Min(length, MaxStringLength)];
        fixed (char* to = units)
            return length == 0 || Read(to, ClassLayout.StringUnitsOffset, 2 * units.Length)
                ? new string(units)
                : unreadable;
    }

    static string DefaultMessage(Type kind) =>
        kind.GetConstructor(Type.EmptyTypes)?.Invoke(null) is Exception blank
            ? blank.Message
            : $"Exception of type '{kind}' was thrown.";

    static Exception Create(Type kind, string message, string? parameter)
    {
        // The framework's constructors agree on these names, though not on their order.
        static bool Fits(ParameterInfo p) =>
            p.Name is "message" or "paramName" or "objectName" && p.ParameterType == typeof(string)
            || p.ParameterType == typeof(Exception);
        static bool Has(ConstructorInfo constructor, string name) =>
            constructor.GetParameters().Any(p => p.Name == name);

        ConstructorInfo? best = kind.GetConstructors()
            .Where(c => Has(c, "message") && c.GetParameters().All(Fits))
            .MinBy(c => c.GetParameters().Length - (parameter != null && Has(c, "paramName") ? 10 : 0));
        if (best != null)
            return (Exception)best.Invoke(Array.ConvertAll(best.GetParameters(),
                p => (object?)(p.Name == "message" ? message : p.Name == "paramName" ? parameter : null)));

        // No constructor takes a message, so only the base class is constructed.
        var exception = (Exception)RuntimeHelpers.GetUninitializedObject(kind);
        typeof(Exception).GetConstructor([typeof(string)])!.Invoke(exception, [message]);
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
