using System.Reflection;
using System.Text.RegularExpressions;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Knows the methods that mean more in a kernel than their IL says.</summary>
internal static class DeviceCalls
{
    static readonly Type[] Registers = [typeof(threadIdx), typeof(blockIdx), typeof(blockDim), typeof(gridDim)];
    /// <summary>Hybridizer's projects write <c>__hybridizer_threadIdxX</c> for <c>threadIdx.x</c>.</summary>
    static readonly Regex RegisterName = new(@"^(?:__hybridizer_)?(threadIdx|blockIdx|blockDim|gridDim)\.?([xyzXYZ])(?:X64)?$");

    /// <summary>The class and the axis of <c>threadIdx.x</c> and its like.</summary>
    public static (Type Class, int Axis)? AsRegister(MethodBase method) =>
        Registers.Contains(method.DeclaringType) ? (method.DeclaringType!, method.Name[^1] - 'x') : null;

    public static bool IsLoop(MethodBase method) =>
        method.DeclaringType == typeof(Parallel) || method.DeclaringType == typeof(Parallel2D)
        || method.DeclaringType is { Name: nameof(ParallelEnumerable), Namespace: "System.Linq" }
        || method.DeclaringType == typeof(HybRunner) && method.Name == nameof(HybRunner.For);

    /// <summary>Such a call does not make a kernel two-dimensional, but reading <c>y</c> or <c>z</c> from its result does.</summary>
    public static bool GivesThreeAxes(MethodBase method) => method is MethodInfo own && own.ReturnType == typeof(dim3)
        && (own.DeclaringType == typeof(thread_block) || own.DeclaringType == typeof(grid_group));

    /// <summary>What a call does, besides what <paramref name="body"/> does. That is null if there is no more to read.</summary>
    public static CodeTraits TraitsOf(MethodBase method, out MethodBase? body)
    {
        body = null;
        if (method.DeclaringType is not { } owner) return CodeTraits.None;
        if (MethodCode.IsApplications(owner))
        {
            if (IsDropped(method)) return CodeTraits.Rebinds;
            body = Rebound(method) ?? method;
            return body == method ? CodeTraits.None : CodeTraits.Rebinds | TraitsOf(body, out body);
        }
        if (IsLoop(method)) return CodeTraits.Loops | (owner == typeof(Parallel) ? CodeTraits.DotnetLoops : 0);
        if (AsRegister(method) is var (register, axis))
        {
            bool isOfGrid = register == typeof(blockIdx) || register == typeof(gridDim);
            return CodeTraits.ReadsIndex | (axis > 0 ? CodeTraits.TwoDimensional : 0)
                | (isOfGrid && axis == 0 ? CodeTraits.GridX : 0) | (isOfGrid && axis == 1 ? CodeTraits.GridY : 0);
        }
        if (GivesThreeAxes(method)) return CodeTraits.ReadsIndex | CodeTraits.GridX;
        if (owner == typeof(Synchronization) || owner == typeof(ThreadCollectives)) return CodeTraits.ReadsIndex | CodeTraits.Syncs;
        if (owner == typeof(GpuThread) || owner == typeof(SharedArrays)) return CodeTraits.ReadsIndex;
        if (IsDeviceApi(owner)) body = method;
        return owner == typeof(grid_group) ? CodeTraits.GridX : CodeTraits.None;
    }

    /// <summary>Its types are all structs or static classes.</summary>
    static bool IsDeviceApi(Type type) =>
        MethodCode.IsRuntimes(type) && type.IsPublic && (type.IsValueType || type is { IsAbstract: true, IsSealed: true })
        && type != typeof(cuda) && type != typeof(ArrayCollectives);

    /// <summary>Whether <c>[HybridizerIgnore]</c> takes it out of every flavor, or names this one.</summary>
    public static bool IsIgnored(MethodBase method)
    {
        HybridizerIgnoreAttribute[] attributes = [.. method.GetCustomAttributes<HybridizerIgnoreAttribute>(inherit: false)];
        bool IsOutOf(HybridizerFlavor flavor) => attributes.Any(attribute => attribute.IsIgnored(flavor.ToString()));
        return IsOutOf(HybridizerFlavor.Managed) || IsOutOf(HybridizerFlavor.CUDA) && IsOutOf(HybridizerFlavor.OMP);
    }

    public static bool IsDropped(MethodBase method) => method is MethodInfo own && own.ReturnType == typeof(void) && IsIgnored(method);

    /// <summary>
    /// The device API's method for one that the application has bound to an index, a barrier, a warp operation or an atomic.
    /// Its own body can only be right for one thread. That of any other native is run, as on the CPU flavor.
    /// </summary>
    public static MethodInfo? Rebound(MethodBase method)
    {
        if (method is not MethodInfo own || NativeName(own) is not { } name) return null;
        if (RegisterName.Match(name) is { Success: true, Groups: var parts })
            return Registers.Single(type => type.Name == parts[1].Value).GetProperty(parts[2].Value.ToLowerInvariant())!.GetMethod;
        if (name == "hybridizer::enforce_serial") return typeof(GpuThread).GetMethod(nameof(GpuThread.IsFirstInBlock));
        if (!name.StartsWith("atomic") && !name.StartsWith("__sync") && !name.EndsWith("_sync") && name != "__activemask") return null;

        Type[] given = [.. own.GetParameters().Select(parameter => parameter.ParameterType)];
        MethodInfo[] namesakes = [.. typeof(CUDAIntrinsics).GetMethods().Where(ours => ours.Name == name)];
        MethodInfo? fitting = namesakes
            .Select(ours => ours.IsGenericMethodDefinition && given is [_, { IsValueType: true } value, ..] ? ours.MakeGenericMethod(value) : ours)
            .FirstOrDefault(ours => own.IsStatic && Fits(ours, given, own.ReturnType));
        return fitting != null || namesakes is [] || name.StartsWith("atomic") ? fitting : throw new NotSupportedException(
            $"{MethodCode.NameOf(method)} stands for the native '{name}', whose parameters it does not have, so it cannot run as" +
            $" .NET code. Call CUDAIntrinsics.{name} instead.");
    }

    static string? NativeName(MethodInfo method)
    {
        PropertyInfo? property = method.IsSpecialName
            ? Array.Find(method.DeclaringType!.GetProperties(Satellite.Declared), candidate => candidate.GetMethod == method)
            : null;
        IntrinsicAttribute? binding = method.GetCustomAttributes<IntrinsicAttribute>(inherit: false)
            .Concat(property?.GetCustomAttributes<IntrinsicAttribute>(inherit: false) ?? [])
            .FirstOrDefault(found => found is IntrinsicFunctionAttribute or IntrinsicConstantAttribute
                && found.Flavor is 0 or (int)HybridizerFlavor.CUDA);
        return binding == null ? null : (binding.Name ?? method.Name).TrimStart(':');
    }

    static bool Fits(MethodInfo ours, Type[] given, Type result)
    {
        // IL passes these alike.
        static Type OnStack(Type type) => type == typeof(bool) || type == typeof(uint) ? typeof(int)
            : type == typeof(ulong) ? typeof(long)
            : type.IsPointer ? type.GetElementType()!.MakeByRefType() : type;
        ParameterInfo[] wanted = ours.GetParameters();
        return given.Length <= wanted.Length && (result == typeof(void) || OnStack(result) == OnStack(ours.ReturnType))
            && wanted.All(p => p.Position < given.Length ? OnStack(p.ParameterType) == OnStack(given[p.Position]) : p.HasDefaultValue);
    }
}
