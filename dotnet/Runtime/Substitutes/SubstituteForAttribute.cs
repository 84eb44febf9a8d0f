namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>
/// In a kernel, the static methods of this class replace the members of a .NET type that have the same name and signature.
/// <c>this</c> is the first parameter, the type's type parameters come before the method's, and a constructor is <c>Construct</c>.
/// </summary>
/// <param name="type">The type's full name as the metadata has it, such as <c>System.Lazy`1</c>.</param>
[AttributeUsage(AttributeTargets.Class, AllowMultiple = true)]
internal sealed class SubstituteForAttribute(string type) : Attribute
{
    public string Type => type;
}
