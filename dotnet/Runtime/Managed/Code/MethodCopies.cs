using System.Buffers.Binary;
using System.Reflection;
using System.Reflection.Emit;
using System.Reflection.Metadata;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// .NET has no way to intercept a call of <see cref="Parallel"/>, or of a method that <see cref="DeviceCalls"/> drops or rebinds.
/// So the methods that lead to such a call are copied, with other tokens in their IL. A debugger cannot step through a copy,
/// but stops in all that it calls.
/// </summary>
/// <param name="redirected">The traits of the calls that must not run as they are.</param>
internal sealed class MethodCopies(CodeTraits redirected)
{
    /// <summary>IL can hold a number but no object, and the function pointer of a copy cannot be had.</summary>
    static readonly List<WeakReference<DynamicMethod>> delegateTargets = [];

    readonly Dictionary<MethodBase, DynamicMethod?> copies = [];
    readonly List<DynamicMethod> keptAlive = [];

    public static NotSupportedException Refusal(MethodBase method, string obstacle) => new(
        $"{MethodCode.NameOf(method)} cannot run as .NET code, because {obstacle}. This concerns Parallel in a kernel that reads" +
        " thread indices, [HybridizerIgnore], and your own bindings of what CUDAIntrinsics has. Call runner.For or CUDAIntrinsics" +
        " instead, which work anywhere.");

    /// <summary>What to call in place of a method, with its object as the first argument. Null if the method itself will do.</summary>
    public DynamicMethod? For(MethodBase method)
    {
        lock (copies)
        {
            if (copies.TryGetValue(method, out DynamicMethod? known)) return known;
            if ((new KernelScan(method).Direct & redirected) == 0) return copies[method] = null;
            if (!RuntimeFeature.IsDynamicCodeSupported) throw Refusal(method, "calls in it must be replaced, and dynamic code is off");
            if (method is not MethodInfo own) throw Refusal(method, "calls in a constructor cannot be replaced");
            DynamicMethod copy = copies[method] = new(own.Name, own.ReturnType, ParametersOf(own), own.Module, skipVisibility: true);
            try
            {
                if (own.DeclaringType == typeof(Parallel)) Forward(copy, SharedLoop(own));
                else if (DeviceCalls.IsDropped(own)) copy.GetILGenerator().Emit(OpCodes.Ret);
                else if (DeviceCalls.Rebound(own) is { } ours) Forward(copy, ours);
                else CopyBody(MethodCode.Of(own), copy.GetDynamicILInfo());
            }
            catch
            {
                copies.Clear();
                throw;
            }
            return copy;
        }
    }

    /// <summary>A delegate to the copy of this one's method, or null if that needs none.</summary>
    public T? Redirect<T>(Delegate body) where T : Delegate => Adapter(body.Method, typeof(T))?.CreateDelegate<T>(body.Target);

    static Type[] ParametersOf(MethodInfo method)
    {
        Type owner = method.DeclaringType!;
        Type[] self = method.IsStatic ? [] : [owner.IsValueType ? owner.MakeByRefType() : owner];
        return [.. self, .. method.GetParameters().Select(parameter => parameter.ParameterType)];
    }

    static MethodInfo SharedLoop(MethodInfo loop) =>
        typeof(SharedLoops).GetMethods()
            .Where(ours => ours.Name == loop.Name && ours.GetGenericArguments().Length == loop.GetGenericArguments().Length)
            .Select(ours => ours.IsGenericMethod ? ours.MakeGenericMethod(loop.GetGenericArguments()) : ours)
            .FirstOrDefault(ours => ParametersOf(ours).SequenceEqual(ParametersOf(loop)))
        ?? throw Refusal(loop, "this form of it cannot be shared out over a grid");

    static void Forward(DynamicMethod from, MethodInfo to)
    {
        ILGenerator il = from.GetILGenerator();
        foreach (ParameterInfo parameter in to.GetParameters())
            if (parameter.Position < from.GetParameters().Length) il.Emit(OpCodes.Ldarg, (short)parameter.Position);
            else il.Emit(OpCodes.Ldc_I4, (int)Convert.ToInt64(parameter.DefaultValue));
        il.Emit(OpCodes.Call, to);
        if (from.ReturnType == typeof(void) && to.ReturnType != typeof(void)) il.Emit(OpCodes.Pop);
        if (from.ReturnType == typeof(long) || from.ReturnType == typeof(ulong)) il.Emit(OpCodes.Conv_I8);
        il.Emit(OpCodes.Ret);
    }

    /// <summary>A method that takes a delegate's target, which may be null or a box, and then its arguments.</summary>
    DynamicMethod? Adapter(MethodInfo method, Type delegateType)
    {
        if (For(method) is not { } copy) return null;
        Type[] all = ParametersOf(method);
        int bound = all.Length - delegateType.GetMethod("Invoke")!.GetParameters().Length;
        var adapter = new DynamicMethod(method.Name, method.ReturnType, [typeof(object), .. all[bound..]], method.Module, true);
        ILGenerator il = adapter.GetILGenerator();
        if (bound > 0) il.Emit(OpCodes.Ldarg_0);
        if (bound > 0 && all[0].IsByRef) il.Emit(OpCodes.Unbox, method.DeclaringType!);
        for (int i = 1; i <= all.Length - bound; i++) il.Emit(OpCodes.Ldarg, (short)i);
        il.Emit(OpCodes.Call, copy);
        il.Emit(OpCodes.Ret);
        return adapter;
    }

    static T NewDelegate<T>(object? target, int number) where T : Delegate
    {
        DynamicMethod? adapter;
        lock (delegateTargets) delegateTargets[number].TryGetTarget(out adapter);
        return adapter!.CreateDelegate<T>(target);
    }

    int Publish(DynamicMethod adapter)
    {
        keptAlive.Add(adapter);
        lock (delegateTargets)
        {
            delegateTargets.Add(new(adapter));
            return delegateTargets.Count - 1;
        }
    }

    // Every instruction keeps its place, so no branch or handler changes.
    void CopyBody(MethodCode code, DynamicILInfo info)
    {
        MethodBody body = code.Method.GetMethodBody()!;
        byte[] bytes = [.. body.GetILAsByteArray()!];
        void Replace(IlInstruction old, ILOpCode with, int? operand = null)
        {
            Array.Clear(bytes, old.Offset, old.End - old.Offset);
            bytes[old.Offset] = (byte)with;
            if (operand is { } value) BinaryPrimitives.WriteInt32LittleEndian(bytes.AsSpan(old.Offset + 1), value);
        }

        IlInstruction[] all = code.Instructions;
        for (int i = 0; i < all.Length; i++)
        {
            IlInstruction instruction = all[i];
            MethodBase? callee = MethodCode.IsDispatched(instruction) || instruction.Code == ILOpCode.Ldtoken ? null : instruction.Member as MethodBase;
            if (callee != null && For(callee) is { } copy)
            {
                if (instruction.Code is ILOpCode.Call or ILOpCode.Callvirt) Replace(instruction, ILOpCode.Call, info.GetTokenFor(copy));
                else if (instruction.Code == ILOpCode.Ldftn && all[++i] is { Code: ILOpCode.Newobj, Member.DeclaringType: { } type })
                {
                    MethodInfo maker = typeof(MethodCopies).GetMethod(nameof(NewDelegate), Satellite.Declared)!.MakeGenericMethod(type);
                    Replace(instruction, ILOpCode.Ldc_i4, Publish(Adapter((MethodInfo)callee, type)!));
                    Replace(all[i], ILOpCode.Call, TokenFor(maker, info));
                }
                else throw Refusal(code.Method, "calls through a function pointer cannot be replaced");
            }
            // C# keeps the delegate of a lambda with no captures in a static field, which the original method uses too.
            else if (instruction is { Code: ILOpCode.Ldsfld or ILOpCode.Stsfld, Member: FieldInfo { DeclaringType.Name: ['<', '>', ..] } cache }
                && cache.FieldType.IsSubclassOf(typeof(Delegate)))
                Replace(instruction, instruction.Code == ILOpCode.Ldsfld ? ILOpCode.Ldnull : ILOpCode.Pop);
            else if (instruction.Code == ILOpCode.Constrained && all[i + 1].Member?.DeclaringType == (Type?)instruction.Member
                && (all[i + 1].Member is MethodInfo { IsStatic: true } || instruction.Member is Type { IsValueType: true }))
            {
                Replace(instruction, ILOpCode.Nop);
                bytes[all[i + 1].Offset] = (byte)ILOpCode.Call;
            }
            else if (TokenFor(instruction, code.Method, info) is { } token)
                BinaryPrimitives.WriteInt32LittleEndian(bytes.AsSpan(instruction.End - sizeof(int)), token);
        }

        var locals = SignatureHelper.GetLocalVarSigHelper();
        foreach (LocalVariableInfo local in body.LocalVariables) locals.AddArgument(local.LocalType, local.IsPinned);
        info.SetLocalSignature(locals.GetSignature());
        info.SetCode(bytes, body.MaxStackSize + 1);
        if (body.ExceptionHandlingClauses.Count > 0) info.SetExceptions(Handlers(body, info));
    }

    static int? TokenFor(IlInstruction instruction, MethodBase within, DynamicILInfo info) => instruction switch
    {
        { Member: { } member } => TokenFor(member, info),
        { Code: ILOpCode.Ldstr } => info.GetTokenFor(within.Module.ResolveString((int)instruction.Number)),
        { Encoded.OperandType: OperandType.InlineSig or OperandType.InlineMethod or OperandType.InlineField or OperandType.InlineType } =>
            throw Refusal(within, "it calls a function pointer or names a missing member, and so cannot be copied"),
        _ => null,
    };

    static int TokenFor(MemberInfo member, DynamicILInfo info) => member switch
    {
        MethodBase method => info.GetTokenFor(method.MethodHandle, method.DeclaringType!.TypeHandle),
        FieldInfo field => info.GetTokenFor(field.FieldHandle, field.DeclaringType!.TypeHandle),
        _ => info.GetTokenFor(((Type)member).TypeHandle),
    };

    /// <summary>A section in the fat format of ECMA-335, II.25.4.6.</summary>
    static byte[] Handlers(MethodBody body, DynamicILInfo info)
    {
        const int FatHandlerTable = 0x41, HeaderBytes = 4, ClauseBytes = 24;
        List<int> words = [FatHandlerTable | HeaderBytes + ClauseBytes * body.ExceptionHandlingClauses.Count << 8];
        foreach (ExceptionHandlingClause clause in body.ExceptionHandlingClauses)
        {
            int selector = clause.Flags switch
            {
                ExceptionHandlingClauseOptions.Clause => TokenFor(clause.CatchType!, info),
                ExceptionHandlingClauseOptions.Filter => clause.FilterOffset,
                _ => 0,
            };
            words.AddRange([(int)clause.Flags, clause.TryOffset, clause.TryLength, clause.HandlerOffset, clause.HandlerLength, selector]);
        }
        return [.. words.SelectMany(BitConverter.GetBytes)];
    }
}
