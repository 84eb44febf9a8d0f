using System.Collections.Concurrent;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Finds the kernel that was compiled for a delegate's method. If it <paramref name="searches"/>, a library's own satellite
/// serves for what the first one lacks.
/// </summary>
internal sealed class TypedKernels(Satellite satellite, bool searches)
{
    /// <summary>A generic class's methods share their code, so the target's class is a part of this.</summary>
    sealed record Known(IntPtr Code, IntPtr StaticCode, Type? Target, CallKind Kind, TypedKernel Kernel);

    static readonly bool CanReadCode = TryReadCode();

    // Asking a new delegate for its Method would add a tenth to a launch, and a lambda makes a new one each time.
    readonly Known?[] recent = new Known[256];
    readonly ConcurrentDictionary<(MethodInfo, CallKind), TypedKernel> all = [];
    /// <summary>Apart from the rest, so that a runner of the application's does not keep a plug-in loaded.</summary>
    readonly ConditionalWeakTable<Assembly, TypedKernels> ofPlugins = [];

    /// <summary>If the delegate only calls another, as after a conversion between delegate types, it becomes that one.</summary>
    [MethodImpl(Call.Hot)]
    public TypedKernel Of(ref Delegate body, CallKind kind)
    {
        body = Unwrap(body, kind);
        if (!CanReadCode) return OfPlugin(body)?.Of(ref body, kind) ?? Find(body, kind);
        var (code, staticCode, target) = (CodeOf(body), StaticCodeOf(body), body.Target?.GetType());
        ref Known? known = ref recent[(byte)((code ^ staticCode) >> 3)];
        if (known is { } last && last.Code == code && last.StaticCode == staticCode && (object?)last.Target == target && last.Kind == kind)
            return last.Kernel;
        if (OfPlugin(body) is { } plugins) return plugins.Of(ref body, kind);
        return (known = new Known(code, staticCode, target, kind, Find(body, kind))).Kernel;
    }

    /// <summary>The one delegate that does the work.</summary>
    [MethodImpl(Call.Inline)]
    public static Delegate Unwrap(Delegate body, CallKind kind)
    {
        ArgumentNullException.ThrowIfNull(body);
        while (body.Target is Delegate inner && body.Method.DeclaringType == inner.GetType() && Marshaller.HasSingleTarget(body))
            body = inner;
        if (!Marshaller.HasSingleTarget(body))
            throw new ArgumentException($"{kind} cannot take a multicast delegate: a kernel is one method.", nameof(body));
        return body;
    }

    /// <summary>Null unless the method is from another load context, and has a satellite there.</summary>
    TypedKernels? OfPlugin(Delegate body)
    {
        if (body.Method.DeclaringType?.Assembly is not { } home) return null;
        if (ofPlugins.TryGetValue(home, out TypedKernels? known)) return known;
        SatelliteScope scope = SatelliteScope.Of(home);
        if (scope == satellite.Scope || satellite.WasCompiledFrom(home)) return null;
        Satellite own = searches && SatelliteSearch.Of(home, satellite.Flavor) is { } path ? scope.Load(path) : satellite.For(home);
        return own == satellite ? null : ofPlugins.GetValue(home, _ => new(own, searches));
    }

    TypedKernel Find(Delegate body, CallKind kind)
    {
        MethodInfo method = body.Method;
        if (all.TryGetValue((method, kind), out TypedKernel? known)) return known;
        CompiledKernel kernel = Match(satellite, method, kind)
            ?? (searches ? Libraries(method) : [])
                .Select(path => Match(satellite.Scope.Load(path), method, kind)).FirstOrDefault(found => found != null)
            ?? throw Missing(method, kind);
        return all.GetOrAdd((method, kind), new TypedKernel(kernel, body.Target));
    }

    IEnumerable<string> Libraries(MethodInfo method) => SatelliteSearch.OfLibraries(satellite.Flavor)
        .Prepend(SatelliteSearch.OfPlugin(method.DeclaringType?.Assembly, satellite.Flavor)).OfType<string>();

    static CompiledKernel? Match(Satellite satellite, MethodInfo method, CallKind kind) =>
        satellite.Methods.Match(Array.FindAll(satellite.Manifest.Kernels, entry => entry.Call == kind), method) is KernelEntry entry
            ? satellite.KernelOf(entry, method)
            : null;

    MissingMethodException Missing(MethodInfo method, CallKind kind) => new(
        $"{kind} was given {(method.DeclaringType is { } owner ? $"{owner}.{method.Name}" : "a generated method")}, which is" +
        $" not in the satellite '{satellite.Path}'. " +
        (method.DeclaringType?.Assembly is { IsDynamic: false } home && !satellite.WasCompiledFrom(home)
            ? $"Give {home.GetName().Name} to hybridizer too: reference the package there, or list it in --dll-fullpaths."
            : $"The build must see which lambda or method reaches the call. Write it in the call of {kind}, or keep it in a" +
                " variable, a field or a parameter of its own, and not in a collection."));

    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_methodPtr")]
    static extern ref IntPtr CodeOf(Delegate value);

    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_methodPtrAux")]
    static extern ref IntPtr StaticCodeOf(Delegate value);

    // Another implementation of .NET has other fields.
    static bool TryReadCode()
    {
        try
        {
            Func<bool> probe = TryReadCode;
            return (CodeOf(probe) | StaticCodeOf(probe)) != 0;
        }
        catch (MissingFieldException)
        {
            return false;
        }
    }
}
