using System.Linq.Expressions;
using System.Reflection;
using System.Reflection.Emit;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// One way to call a kernel. Its stub takes the arguments unboxed, pins those that are not on the stack, and gives
/// their addresses to <see cref="Call.Invoke"/>.
/// </summary>
internal sealed class Signature
{
    const int FirstParameter = 3;

    readonly CompiledKernel kernel;
    readonly bool[] isRawPointer;
    readonly DynamicMethod stub;

    public Signature(CompiledKernel kernel, bool[] rawParameters)
    {
        this.kernel = kernel;
        Argument[] arguments = kernel.Arguments;
        isRawPointer = new bool[arguments.Length];
        Type[] types =
            [.. kernel.Method.GetParameters().Select((p, i) => rawParameters[i] ? typeof(IntPtr) : PassedAs(p))];
        stub = new DynamicMethod(
            kernel.Name, typeof(object), [typeof(KernelProxy), typeof(bool[]), typeof(CompiledKernel), .. types], true);

        ILGenerator il = stub.GetILGenerator();
        LocalBuilder? result = null;
        LocalBuilder addresses = il.DeclareLocal(typeof(IntPtr));
        il.Emit(OpCodes.Ldc_I4, IntPtr.Size * Math.Max(1, arguments.Length));
        il.Emit(OpCodes.Localloc);
        il.Emit(OpCodes.Stloc, addresses);
        for (int i = 0, parameter = 0; i < arguments.Length; i++)
        {
            if (kernel.Needs?.Defers(i) == true) continue;
            if (arguments[i].Entry.Source == ArgumentSource.This) LoadThisAddress(il);
            else if (arguments[i].Entry.Source == ArgumentSource.Result)
            {
                Type type = kernel.Method.ReturnType;
                il.Emit(OpCodes.Ldloca, result = il.DeclareLocal(type.IsPointer ? typeof(IntPtr) : type));
            }
            else if (arguments[i].Static is { } field) il.Emit(OpCodes.Ldsflda, field);
            else
            {
                isRawPointer[i] = rawParameters[parameter];
                il.Emit(
                    types[parameter].IsByRef ? OpCodes.Ldarg : OpCodes.Ldarga, (short)(FirstParameter + parameter++));
            }
            LocalBuilder pin = il.DeclareLocal(typeof(byte).MakeByRefType(), pinned: true);
            il.Emit(OpCodes.Stloc, pin);
            il.Emit(OpCodes.Ldloc, addresses);
            il.Emit(OpCodes.Ldc_I4, IntPtr.Size * i);
            il.Emit(OpCodes.Add);
            il.Emit(OpCodes.Ldloc, pin);
            il.Emit(OpCodes.Conv_U);
            il.Emit(OpCodes.Stind_I);
        }
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldarg_1);
        il.Emit(OpCodes.Ldarg_2);
        il.Emit(OpCodes.Ldloc, addresses);
        il.Emit(OpCodes.Call, typeof(Call).GetMethod(nameof(Call.Invoke))!);
        if (result != null)
        {
            il.Emit(OpCodes.Pop);
            il.Emit(OpCodes.Ldloc, result);
            il.Emit(OpCodes.Box, result.LocalType);
        }
        il.Emit(OpCodes.Ret);
    }

    /// <summary>A dynamic call cannot carry a pointer, and an array's place may hold a resident array.</summary>
    static Type PassedAs(ParameterInfo parameter)
    {
        Type type = Conversions.PassedType(parameter);
        return Conversions.TakesReference(parameter) ? type.MakeByRefType() : type.IsValueType ? type : typeof(object);
    }

    void LoadThisAddress(ILGenerator il)
    {
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldfld, typeof(KernelProxy).GetField(nameof(KernelProxy.Target), Satellite.Declared)!);
        if (kernel.Method.DeclaringType!.IsValueType)
        {
            il.Emit(OpCodes.Unbox, kernel.Method.DeclaringType);
            return;
        }
        LocalBuilder target = il.DeclareLocal(typeof(object));
        il.Emit(OpCodes.Stloc, target);
        il.Emit(OpCodes.Ldloca, target);
    }

    public Expression CallWith(Expression proxy, IEnumerable<Expression> arguments) =>
        Expression.Call(stub, [proxy, Expression.Constant(isRawPointer), Expression.Constant(kernel), .. arguments]);
}
