using System.Collections.Concurrent;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

internal delegate ref byte StaticAddress();

/// <summary>Finds the static fields that a call sends.</summary>
internal static class StaticFields
{
    static readonly MemberCache<Type, ConcurrentDictionary<string, object>> identities = new();

    /// <summary>Only generated code can take a static field's address. Without it, calls work on <see cref="StaticCopies"/>.</summary>
    public static bool HaveAddresses => RuntimeFeature.IsDynamicCodeSupported;

    /// <summary>Unless <see cref="HaveAddresses"/>, it leads to a new copy each time.</summary>
    public static StaticAddress AddressOf(FieldInfo field)
    {
        if (!HaveAddresses) return () => ref new StaticCopy(field).Load();
        var method = new DynamicMethod(field.Name, typeof(byte).MakeByRefType(), [], true);
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Ldsflda, field);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<StaticAddress>();
    }

    /// <summary>Stands for a field in <see cref="Claims"/>, so that calls take turns whether or not they work on a copy.</summary>
    public static object IdentityOf(FieldInfo field) =>
        identities.GetOrAdd(field.DeclaringType!, static _ => []).GetOrAdd(field.Name, static _ => new());
}
