using System;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>The base of the attributes that bind a managed member to a native name.</summary>
[AttributeUsage(AttributeTargets.All, Inherited = false, AllowMultiple = true)]
public abstract class IntrinsicAttribute : KernelAttribute
{
    protected IntrinsicAttribute() { }

    protected IntrinsicAttribute(string name) : base(name) { }

    /// <summary>The one <see cref="HybridizerFlavor"/> that the binding is for, or 0 for all.</summary>
    public int Flavor { get; set; }
}

/// <summary>Compiles calls to this method as calls to a native function.</summary>
[AttributeUsage(AttributeTargets.Method | AttributeTargets.Constructor, Inherited = false, AllowMultiple = true)]
public class IntrinsicFunctionAttribute : IntrinsicAttribute
{
    public IntrinsicFunctionAttribute() { }

    public IntrinsicFunctionAttribute(string name) : base(name) { }

    public IntrinsicFunctionAttribute(string name, int flavor) : base(name) => Flavor = flavor;

    /// <summary>The native function is a member of its first argument.</summary>
    public bool IsMember { get; set; }

    /// <summary>Has no effect.</summary>
    public bool IsNaked { get; set; }

    /// <summary>Has no effect.</summary>
    public bool GenerateSource { get; set; }
}

/// <summary>Compiles reads of this property, method or field as a native expression.</summary>
public class IntrinsicConstantAttribute : IntrinsicAttribute
{
    public IntrinsicConstantAttribute() { }

    public IntrinsicConstantAttribute(string name) : base(name) { }
}

/// <summary>Compiles this type as a native type with the same layout and member names.</summary>
public class IntrinsicTypeAttribute : IntrinsicAttribute
{
    public IntrinsicTypeAttribute() { }

    public IntrinsicTypeAttribute(string name) : base(name) { }

    public IntrinsicTypeAttribute(string name, int flavor) : base(name) => Flavor = flavor;

    /// <summary>Has no effect.</summary>
    public bool NotVectorizable { get; set; }

    /// <summary>Has no effect.</summary>
    public Type? VectorizedType { get; set; }

    /// <summary>Has no effect.</summary>
    public bool HandleAsValueType { get; set; }
}

/// <summary>Includes a header wherever this type or method is used.</summary>
public class IntrinsicIncludeAttribute : IntrinsicAttribute
{
    public IntrinsicIncludeAttribute() { }

    public IntrinsicIncludeAttribute(string filename) => FileName = filename;

    public string? FileName { get; set; }

    /// <summary>The header declares the type, so the compiler does not.</summary>
    public bool IsTypeDeclaredInHeader { get; set; }
}

/// <summary>As <see cref="IntrinsicIncludeAttribute"/>, for the CUDA flavor alone.</summary>
[AttributeUsage(AttributeTargets.All, AllowMultiple = true)]
public class IntrinsicIncludeCUDAAttribute : Attribute
{
    public IntrinsicIncludeCUDAAttribute() { }

    public IntrinsicIncludeCUDAAttribute(string filename) => FileName = filename;

    public string? FileName { get; set; }

    public bool IsTypeDeclaredInHeader { get; set; }
}

/// <summary>As <see cref="IntrinsicIncludeAttribute"/>, for the CPU flavor alone.</summary>
[AttributeUsage(AttributeTargets.All, AllowMultiple = true)]
public class IntrinsicIncludeOMPAttribute : Attribute
{
    public IntrinsicIncludeOMPAttribute() { }

    public IntrinsicIncludeOMPAttribute(string filename) => FileName = filename;

    public string? FileName { get; set; }

    public bool IsTypeDeclaredInHeader { get; set; }
}
