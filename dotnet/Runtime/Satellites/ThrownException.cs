using System.Globalization;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Makes the exception of a fault: its message, and the fields that the kernel has given it. Unless it
/// <paramref name="canRead"/> the call's memory, which a queued launch has given back, it has only the record's values.
/// </summary>
internal sealed unsafe class ThrownException(Satellite satellite, bool canRead)
{
    const int MaxStringLength = 1 << 16, MaxDepth = 64;
    const BindingFlags Declared =
        BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;

    /// <summary><c>hyb::exception</c>.</summary>
    [StructLayout(LayoutKind.Sequential)]
    struct Header
    {
        public long Class;
        public int Site, ThrownAt;
        public IntPtr StandsFor;
        public fixed long Values[Fault.MaxValues - 1];
    }

    readonly Dictionary<IntPtr, Exception> known = [];
    int depth;

    /// <summary>The exception for a site's values, with <paramref name="place"/> after its message.</summary>
    public Exception Make(SiteEntry site, long* values, IntPtr image, string place, CancellationToken cancelled)
    {
        var arguments = new object?[Math.Min(site.Arguments.Length, Fault.MaxValues)];
        for (int i = 0; i < arguments.Length; i++)
        {
            Type type = SiteValues.TypeOf(satellite, site.Arguments[i]);
            arguments[i] = type == typeof(string) ? ReadString((IntPtr)values[i]) : SiteValues.Box(type, values[i]);
        }

        Type kind = site.Exception == null ? typeof(Exception) : satellite.TypeNamed(site.Exception);
        if (!canRead) image = 0;
        if (image != 0 && TryRead(image, out Header header) && header.Site == 0) kind = HostClass(header.Class) ?? kind;
        string message = (site.Format == null ? DefaultMessage(kind) : string.Format(site.Format, arguments)) + place;
        if (kind == typeof(OperationCanceledException)) return new OperationCanceledException(message, cancelled);
        if (site.Fields.Length == 0 || site.IsObject && image == 0) return Construct(kind, message, site.Parameter);

        // Its constructor has run on the device.
        Exception exception = known[image] = Uninitialized(kind, message);
        var lost = new List<string>();
        foreach (SiteField entry in site.Fields)
        {
            Type owner = satellite.TypeNamed(entry.Owner);
            if (owner.GetField(entry.Name, Declared) is not { } field) continue;
            object? value = entry.Argument is { } position ? arguments[position] : Constant(field.FieldType, entry.Constant);
            if (!site.IsObject || TryReadValue(field.FieldType, image + entry.Offset, out value)) field.SetValue(exception, value);
            else if (owner.Assembly != typeof(Exception).Assembly) lost.Add(field.Name.TrimStart('<').Split('>')[0]);
        }
        if (lost.Count > 0)
            typeof(Exception).GetField("_message", Declared)?.SetValue(
                exception, $"{message} [a kernel cannot hand back {string.Join(", ", lost)}]");
        return exception;
    }

    /// <summary>The class of an exception that the host has passed to the kernel.</summary>
    Type? HostClass(long id) =>
        Array.Find(satellite.Manifest.Classes, entry => entry.Id == id) is { } found ? satellite.TypeNamed(found.Name) : null;

    static object? Constant(Type type, string? text) =>
        text == null || type == typeof(string) ? text : SiteValues.Box(type, long.Parse(text, CultureInfo.InvariantCulture));

    /// <summary>Plain values, strings, exceptions, and arrays of those.</summary>
    bool TryReadValue(Type type, IntPtr address, out object? value)
    {
        value = null;
        if (type.IsPointer) return false;
        if (type.IsValueType)
        {
            if (!IsPlain(type)) return false;
            // A box cannot hold a Nullable<T>, which an array's indexer unwraps.
            var one = Array.CreateInstance(type, 1);
            if (!TryRead(ref Bytes.OfArray(one), address, Layout.SizeOf(type))) return false;
            value = one.GetValue(0);
            return true;
        }
        if (!TryRead(address, out IntPtr target)) return false;
        if (target == 0) return true;
        if (type == typeof(string)) value = ReadString(target);
        else if (type.IsAssignableTo(typeof(Exception))) value = ReadException(target);
        else if (type.IsSZArray && TryRead(address + sizeof(IntPtr), out int length))
            value = ReadArray(type.GetElementType()!, target, length);
        return type.IsInstanceOfType(value);
    }

    Array? ReadArray(Type element, IntPtr data, int length)
    {
        if (element.IsArray || element.IsPointer || element.IsValueType && !IsPlain(element)) return null;
        var array = Array.CreateInstance(element, length);
        if (element.IsValueType)
            return TryRead(ref Bytes.OfArray(array), data, (long)length * Layout.SizeOf(element)) ? array : null;
        for (int i = 0; i < length; i++)
        {
            if (!TryReadValue(element, data + i * sizeof(IntPtr), out object? item)) return null;
            array.SetValue(item, i);
        }
        return array;
    }

    Exception? ReadException(IntPtr image)
    {
        if (known.TryGetValue(image, out Exception? exception)) return exception;
        SiteEntry[] sites = satellite.Manifest.Sites;
        if (depth == MaxDepth || !TryRead(image, out Header header) || (uint)(header.Site - 1) >= sites.Length) return null;
        SiteEntry? thrownAt = (uint)(header.ThrownAt - 1) < sites.Length ? sites[header.ThrownAt - 1] : null;
        string place = thrownAt?.File == null ? "" : $" [at {thrownAt.File}:{thrownAt.Line}, in {thrownAt.Method}]";
        depth++;
        exception = Make(sites[header.Site - 1], header.Values, image, place, default);
        depth--;
        return exception;
    }

    string? ReadString(IntPtr image)
    {
        const string unreadable = "(a string that cannot be read)";
        if (image == 0) return null;
        if (!TryRead(image + ClassLayout.StringLengthOffset, out int length) || length < 0) return unreadable;
        var units = new char[Math.Min(length, MaxStringLength)];
        return TryRead(ref Bytes.OfArray(units), image + ClassLayout.StringUnitsOffset, 2 * units.Length)
            ? new string(units)
            : unreadable;
    }

    bool TryRead<T>(IntPtr address, out T value) where T : unmanaged
    {
        value = default;
        return TryRead(ref Unsafe.As<T, byte>(ref value), address, sizeof(T));
    }

    bool TryRead(ref byte to, IntPtr address, long bytes)
    {
        if (!canRead || bytes == 0) return canRead;
        fixed (byte* target = &to)
        {
            if (satellite.Flavor == HybridizerFlavor.CUDA) return Driver.cuMemcpy((IntPtr)target, address, bytes) == 0;
            NativeMemory.Copy((void*)address, target, (nuint)bytes);
            return true;
        }
    }

    static bool IsPlain(Type type) =>
        type.IsPrimitive || type.IsValueType && type.GetFields(Declared).All(field => IsPlain(field.FieldType));

    static string DefaultMessage(Type kind) =>
        kind.GetConstructor(Type.EmptyTypes)?.Invoke(null) is Exception blank
            ? blank.Message
            : $"Exception of type '{kind}' was thrown.";

    static Exception Construct(Type kind, string message, string? parameter)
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
        if (best == null) return Uninitialized(kind, message);
        return (Exception)best.Invoke(Array.ConvertAll(best.GetParameters(),
            p => (object?)(p.Name == "message" ? message : p.Name == "paramName" ? parameter : null)));
    }

    /// <summary>Only the base class is constructed.</summary>
    static Exception Uninitialized(Type kind, string message)
    {
        var exception = (Exception)RuntimeHelpers.GetUninitializedObject(kind);
        typeof(Exception).GetConstructor([typeof(string)])!.Invoke(exception, [message]);
        return exception;
    }
}
