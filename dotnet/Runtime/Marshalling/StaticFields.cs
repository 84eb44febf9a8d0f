using System.Reflection;
using System.Reflection.Emit;

namespace Hybridizer.Runtime.CUDAImports.Host;

internal delegate ref byte StaticAddress();

/// <summary>Finds where the static fields lie that a call sends.</summary>
internal static class StaticFields
{
    public static StaticAddress AddressOf(FieldInfo field)
    {
        var method = new DynamicMethod(field.Name, typeof(byte).MakeByRefType(), [], true);
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Ldsflda, field);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<StaticAddress>();
    }
}
