using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Constant data of a satellite that a result may point to, such as a string literal or an empty array.</summary>
internal sealed class Constant(Satellite satellite, ConstantEntry entry)
{
    object? value;

    public long Bytes => entry.Size;

    /// <summary>The host's own object that it stands for, if that is known.</summary>
    public object? Value
    {
        get => value ??= entry.Owner is { } owner && satellite.FindType(owner) is { } type ? StaticMember(type) : null;
        set => this.value = value;
    }

    // Another build of .NET may lack it. A copy of the constant serves then.
    object? StaticMember(Type owner)
    {
        const BindingFlags flags = Satellite.Declared & ~BindingFlags.Instance;
        return owner.GetField(entry.Member, flags)?.GetValue(null) ?? owner.GetProperty(entry.Member, flags)?.GetValue(null);
    }
}
