using System.Linq.Expressions;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Calls an entry point as .NET code. Each thread gets its own copy of a value, and all share what a <c>ref</c> refers to, which
/// the call site's stub keeps pinned.
/// </summary>
internal sealed class ManagedCall
{
    /// <summary>Gives the boxed result, or null. The addresses are those of the <c>ref</c> parameters, by position.</summary>
    delegate object? Invoker(object? target, object?[] values, IntPtr[] addresses);

    static readonly MemberCache<MethodInfo, ManagedCall> known = new();

    readonly MethodInfo method;
    readonly ParameterInfo[] parameters, references;
    readonly DynamicMethod stub;
    readonly ConditionalWeakTable<MethodInfo, Invoker> invokers = [];

    ManagedCall(MethodInfo method)
    {
        (this.method, parameters) = (method, method.GetParameters());
        references = Array.FindAll(parameters, Conversions.TakesReference);
        Type[] own = [typeof(ManagedCall), typeof(KernelProxy), typeof(object[]), typeof(IntPtr[])];
        stub = new(method.Name, typeof(object), [.. own, .. references.Select(p => Conversions.PassedType(p).MakeByRefType())], true);
        ILGenerator il = stub.GetILGenerator();
        for (int i = 0; i < references.Length; i++)
        {
            LocalBuilder pin = il.DeclareLocal(typeof(byte).MakeByRefType(), pinned: true);
            il.Emit(OpCodes.Ldarg, (short)(own.Length + i));
            il.Emit(OpCodes.Stloc, pin);
            il.Emit(OpCodes.Ldarg_3);
            il.Emit(OpCodes.Ldc_I4, references[i].Position);
            il.Emit(OpCodes.Ldloc, pin);
            il.Emit(OpCodes.Conv_U);
            il.Emit(OpCodes.Stelem_I);
        }
        for (short i = 0; i < own.Length; i++) il.Emit(OpCodes.Ldarg, i);
        il.Emit(OpCodes.Call, typeof(ManagedCall).GetMethod(nameof(Invoke), Satellite.Declared)!);
        il.Emit(OpCodes.Ret);
    }

    public static ManagedCall Of(MethodInfo method) => known.GetOrAdd(method, static method => new(method));

    public Expression With(Expression proxy, Expression[] arguments) => Expression.Call(stub,
    [
        Expression.Constant(this),
        proxy,
        Expression.NewArrayInit(typeof(object), arguments.Select(argument => Expression.Convert(argument, typeof(object)))),
        Expression.NewArrayBounds(typeof(IntPtr), Expression.Constant(parameters.Length)),
        .. references.Select(parameter => arguments[parameter.Position]),
    ]);

    object? Invoke(KernelProxy proxy, object?[] values, IntPtr[] addresses)
    {
        ManagedRunner.RefuseInKernel($"The entry point {MethodCode.NameOf(method)}, called through Wrap,");
        var (kernel, settings, target) = (ManagedKernel.Of(method), proxy.Runner.TakeSettings(), proxy.Target);
        var standIns = new ManagedStandIns(parameters, values);
        object? result = null;
        proxy.Runner.ManagedCalls!.Invoke(() =>
        {
            using ManagedStandIns converted = standIns.Convert();
            object?[] arguments = method.IsStatic ? values : [target, .. values];
            ManagedKernel.Execution execution = kernel.Classify(arguments, CallKind.Wrap);
            Invoker invoker = invokers.GetValue(execution.Copies.For(method) ?? method, NewInvoker);
            kernel.Run(execution, settings, arguments, () =>
            {
                if (invoker(target, values, addresses) is { } returned) result = returned;
            });
        });
        return method.ReturnType == typeof(void) ? 0 : result;
    }

    Invoker NewInvoker(MethodInfo callee)
    {
        var invoker = new DynamicMethod(method.Name, typeof(object), [typeof(object), typeof(object[]), typeof(IntPtr[])], true);
        ILGenerator il = invoker.GetILGenerator();
        if (!method.IsStatic) il.Emit(OpCodes.Ldarg_0);
        if (!method.IsStatic && method.DeclaringType!.IsValueType) il.Emit(OpCodes.Unbox, method.DeclaringType);
        foreach (ParameterInfo parameter in parameters)
        {
            bool isReference = Conversions.TakesReference(parameter);
            il.Emit(isReference ? OpCodes.Ldarg_2 : OpCodes.Ldarg_1);
            il.Emit(OpCodes.Ldc_I4, parameter.Position);
            il.Emit(isReference ? OpCodes.Ldelem_I : OpCodes.Ldelem_Ref);
            if (!isReference) il.Emit(OpCodes.Unbox_Any, Conversions.PassedType(parameter));
        }
        if (callee is DynamicMethod) il.Emit(OpCodes.Call, callee);
        else CallOutOfLine(il);
        if (method.ReturnType == typeof(void)) il.Emit(OpCodes.Ldnull);
        else il.Emit(OpCodes.Box, method.ReturnType.IsPointer ? typeof(IntPtr) : method.ReturnType);
        il.Emit(OpCodes.Ret);
        return invoker.CreateDelegate<Invoker>();
    }

    // A kernel that is inlined into a dynamic method has no line in a stack trace.
    void CallOutOfLine(ILGenerator il)
    {
        il.Emit(OpCodes.Ldftn, method);
        CallingConventions convention = method.IsStatic ? CallingConventions.Standard : CallingConventions.HasThis;
        il.EmitCalli(OpCodes.Calli, convention, method.ReturnType, [.. parameters.Select(parameter => parameter.ParameterType)], null);
    }
}
