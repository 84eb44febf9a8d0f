using System.Dynamic;

namespace Bench;

/// <summary>Answers a call as a wrapper does, but with the managed method.</summary>
sealed class Managed : DynamicObject
{
    public override bool TryInvokeMember(InvokeMemberBinder binder, object?[]? args, out object? result)
    {
        result = typeof(Kernels).GetMethod(binder.Name)!.Invoke(null, args);
        return true;
    }
}
