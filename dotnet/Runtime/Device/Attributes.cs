using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>Marks a device function. Optional: whatever an entry point reaches is compiled.</summary>
public class KernelAttribute : Attribute
{
    public KernelAttribute() { }

    public KernelAttribute(string name) => Name = name;

    /// <summary>The name in native code.</summary>
    public string? Name { get; set; }

    /// <summary>Has no effect.</summary>
    public string[]? Profiles { get; set; }
}

/// <summary>Marks a method that the host launches: CUDA's <c>__global__</c>.</summary>
[Guid("25320F68-311E-43BA-B8E9-160D18A6E974")]
public class EntryPointAttribute : KernelAttribute
{
    public EntryPointAttribute() { }

    public EntryPointAttribute(string name) : base(name) { }

    public EntryPointAttribute(string name, bool omitSelf) : base(name) => OmitSelf = omitSelf;

    /// <summary>Has no effect.</summary>
    public bool OmitSelf { get; set; }

    /// <summary>Has no effect: the compiler works out the shared memory that a kernel needs.</summary>
    public uint SharedSize { get; set; }

    /// <summary>Has no effect.</summary>
    public bool Nvrtc { get; set; }
}

/// <summary>A compilation target. Only <see cref="CUDA"/> and <see cref="OMP"/> can be compiled.</summary>
public enum HybridizerFlavor
{
    CUDA = 1,
    OMP = 2,
    AVX = 3,
    KEPLER = 4,
    PHI = 5,
    PTX = 6,
    JAVA = 7,
    OPENCL = 8,
    VSX = 9,
    HYBOP = 10,
    AVX512 = 11,
    HIP = 13,

    /// <summary>Not compiled: <see cref="HybRunner.Managed"/> runs kernels as .NET code.</summary>
    Managed = 64,
}

/// <summary>Keeps a member out of the named flavors, or out of all if none is named.</summary>
[Guid("3B81B49D-9BBC-41D0-B367-88ABDC405174")]
public class HybridizerIgnoreAttribute : Attribute
{
    public HybridizerIgnoreAttribute() { }

    /// <param name="flavor">Flavor names, separated by commas or semicolons.</param>
    public HybridizerIgnoreAttribute(string flavor) =>
        Flavors.AddRange(flavor.Split([',', ';'],
            StringSplitOptions.RemoveEmptyEntries | StringSplitOptions.TrimEntries));

    public HybridizerIgnoreAttribute(params HybridizerFlavor[] flavors) =>
        Flavors.AddRange(flavors.Select(f => f.ToString()));

    public List<string> Flavors { get; } = [];

    public bool IsIgnored(string flavor) =>
        Flavors.Count == 0 || Flavors.Contains(flavor, StringComparer.OrdinalIgnoreCase);
}

/// <summary>How closely floating-point arithmetic follows .NET. The flags can be combined.</summary>
[Flags]
public enum FloatMode
{
    /// <summary>The same bits as .NET.</summary>
    Exact = 0,

    /// <summary>A product and a sum may be fused, and so rounded once.</summary>
    Fma = 1,

    /// <summary>As <see cref="Fma"/> and <see cref="Reassociate"/>, and division and math functions may be approximate.</summary>
    FastMath = 2,

    /// <summary>The terms of a sum may be added in any order, which is the same on every run.</summary>
    Reassociate = 4,
}

/// <summary>Sets the floating-point mode of one entry point and of all that it calls.</summary>
[AttributeUsage(AttributeTargets.Method)]
public sealed class FloatModeAttribute(FloatMode mode) : Attribute
{
    public FloatMode Mode { get; } = mode;
}

/// <summary>
/// Promises a largest block size, so that nvcc can budget registers: CUDA's <c>__launch_bounds__</c>.
/// </summary>
[AttributeUsage(AttributeTargets.Method)]
public class LaunchBoundsAttribute : Attribute
{
    public LaunchBoundsAttribute() { }

    public LaunchBoundsAttribute(int maxThreadsPerBlock) => MaxThreadsPerBlock = maxThreadsPerBlock;

    public LaunchBoundsAttribute(int maxThreadsPerBlock, int minBlocksPerMultiprocessor) =>
        (MaxThreadsPerBlock, MinBlocksPerMultiprocessor) = (maxThreadsPerBlock, minBlocksPerMultiprocessor);

    public int MaxThreadsPerBlock { get; set; }

    public int MinBlocksPerMultiprocessor { get; set; }
}

/// <summary>Keeps a function out of line.</summary>
[AttributeUsage(AttributeTargets.Method | AttributeTargets.Constructor | AttributeTargets.Property)]
public class HybNoInlineAttribute : Attribute;

/// <summary>Where a <see cref="HybridConstantAttribute"/> field lives on the device.</summary>
public enum ConstantLocation
{
    ConstantMemory,
    GlobalMemory,
    LocalDeclaration,
}

/// <summary>
/// Compiles a static field's initial value into the satellite, by default in constant memory. A field that the program
/// may change is sent with each launch instead, like any other static.
/// </summary>
public class HybridConstantAttribute : Attribute
{
    public HybridConstantAttribute() { }

    public HybridConstantAttribute(ConstantLocation location) => Location = location;

    public ConstantLocation Location { get; set; }

    /// <summary>Has no effect.</summary>
    public int MaxSize { get; set; }

    /// <summary>Has no effect.</summary>
    public string? Symbol { get; set; }

    /// <summary>Has no effect.</summary>
    public bool IsDefine { get; set; }
}

/// <summary>
/// Lets the host pass an instantiation of a generic type that the compiled assemblies never name. Those that they name
/// need no registration.
/// </summary>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Struct, AllowMultiple = true)]
public class HybridRegisterTemplateAttribute : Attribute
{
    public Type? Specialize { get; set; }
}

/// <inheritdoc cref="HybridRegisterTemplateAttribute"/>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Struct | AttributeTargets.Interface, AllowMultiple = true)]
public class RegisterTypeSpecializationAttribute : Attribute
{
    public Type? Specialize { get; set; }
}
