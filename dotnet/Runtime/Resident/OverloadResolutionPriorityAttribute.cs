namespace System.Runtime.CompilerServices;

/// <summary>.NET 8 lacks this attribute, which C# knows by its name.</summary>
[AttributeUsage(AttributeTargets.Constructor | AttributeTargets.Method | AttributeTargets.Property, Inherited = false)]
internal sealed class OverloadResolutionPriorityAttribute(int priority) : Attribute
{
    public int Priority => priority;
}
