using System.Buffers.Binary;
using System.Reflection;
using System.Reflection.Emit;
using System.Reflection.Metadata;
using static System.Reflection.Metadata.ILOpCode;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>An instruction of IL.</summary>
/// <param name="Offset">Where it starts.</param>
/// <param name="End">Where the next one starts.</param>
/// <param name="Encoded">As it is in the method.</param>
/// <param name="Code">The general form: <c>ldarg</c> for <c>ldarg.0</c>, and <c>br</c> for <c>br.s</c>.</param>
/// <param name="Number">Its integer, variable or token.</param>
/// <param name="Member">What its token names, or null if that cannot be loaded.</param>
/// <param name="Targets">The offsets that it may jump to.</param>
internal sealed record IlInstruction(int Offset, int End, OpCode Encoded, ILOpCode Code, long Number, MemberInfo? Member, int[] Targets);

/// <summary>A method's IL, read by reflection, since a managed run has no manifest that says what the compiler found.</summary>
internal sealed class MethodCode
{
    static readonly Dictionary<short, OpCode> OpCodesByValue =
        typeof(OpCodes).GetFields().Select(field => (OpCode)field.GetValue(null)!).ToDictionary(code => code.Value);
    static readonly MemberCache<MethodBase, MethodCode> known = new();

    public readonly MethodBase Method;
    /// <summary>Empty if it has no body.</summary>
    public readonly IlInstruction[] Instructions;
    /// <summary>Whether it has one allocation of shared memory, and no way to give that array to its caller.</summary>
    public readonly bool HasOneSharedRegion;

    MethodCode(MethodBase method)
    {
        Method = method;
        byte[] bytes = method.DeclaringType == null ? [] : method.GetMethodBody()?.GetILAsByteArray() ?? [];
        var instructions = new List<IlInstruction>();
        for (int at = 0; at < bytes.Length; at = instructions[^1].End) instructions.Add(Decode(bytes, at));
        // A constrained call on a struct is no virtual call.
        for (int i = 1; i < instructions.Count; i++)
            if (instructions[i - 1] is { Code: Constrained, Member: Type type } && instructions[i].Member is MethodInfo callee
                && (type.IsValueType || callee.IsStatic) && Implementation(type, callee) is { } own && own.DeclaringType == type)
                instructions[i] = instructions[i] with { Member = own };
        Instructions = [.. instructions];
        HasOneSharedRegion = instructions.Count(instruction => instruction.Member is MethodInfo callee && AllocatesShared(callee)) == 1
            && !CanHandOut(method);
    }

    public static MethodCode Of(MethodBase method) => known.GetOrAdd(method, static method => new(method));

    /// <summary>For after Hot Reload.</summary>
    public static void ForgetAll() => known.Clear();

    public static bool IsRuntimes(Type type) => type.Assembly == typeof(MethodCode).Assembly;

    public static bool IsApplications(Type type) => !IsRuntimes(type) && type.Assembly.FullName is { } name
        && !name.StartsWith("System.") && !name.StartsWith("Microsoft.VisualBasic") && !name.StartsWith("FSharp.Core,");

    public static bool AllocatesShared(MethodBase method) =>
        method.DeclaringType is { IsGenericType: true } owner && owner.GetGenericTypeDefinition() == typeof(SharedMemoryAllocator<>);

    /// <summary>A lambda is named after the method that it is written in.</summary>
    public static string NameOf(MethodBase method)
    {
        Type? owner = method.DeclaringType;
        while (owner is { Name: ['<', ..], DeclaringType: { } outer }) owner = outer;
        return $"{owner?.Name}.{method.Name.TrimStart('<').Split('>')[0]}";
    }

    /// <summary>Whether the method that a call runs depends on its object.</summary>
    public static bool IsDispatched(IlInstruction call) =>
        call is { Code: Callvirt or Ldvirtftn, Member: MethodInfo { IsVirtual: true, IsFinal: false, DeclaringType.IsSealed: false } };

    /// <summary>What a virtual call runs on an object of this class, or null if the class does not have the method.</summary>
    public static MethodInfo? Implementation(Type type, MethodInfo declared)
    {
        Type owner = declared.DeclaringType!;
        if (type.IsArray || type.IsInterface || !owner.IsAssignableFrom(type)) return null;
        MethodInfo? found = null;
        if (owner.IsInterface)
        {
            // With variance, the class has the interface under other type arguments.
            InterfaceMapping map = type.GetInterfaceMap(
                type.GetInterfaces().Where(own => own.HasSameMetadataDefinitionAs(owner)).OrderBy(own => own != owner).First());
            found = map.TargetMethods.ElementAtOrDefault(Array.FindIndex(map.InterfaceMethods, declared.HasSameMetadataDefinitionAs));
        }
        else
            for (Type? level = type; found == null && level != null; level = level.BaseType)
                found = Array.Find(
                    level.GetMethods(Satellite.Declared),
                    own => own.GetBaseDefinition().HasSameMetadataDefinitionAs(declared.GetBaseDefinition()));
        return found is { IsGenericMethodDefinition: true } ? found.MakeGenericMethod(declared.GetGenericArguments()) : found;
    }

    // As in src/analysis/shared.rs.
    static bool CanHandOut(MethodBase method)
    {
        static bool HoldsAddresses(Type type) => type != typeof(void) && !type.IsPrimitive && (!type.IsValueType
            || type.GetFields(Satellite.Declared).Any(field => !field.IsStatic && HoldsAddresses(field.FieldType)));
        static bool CanReceive(Type type) => type.HasElementType
            ? HoldsAddresses(type.GetElementType()!)
            : !type.IsValueType && !type.IsSubclassOf(typeof(Delegate));
        return method is not MethodInfo own || HoldsAddresses(own.ReturnType) || !own.IsStatic && HoldsAddresses(own.DeclaringType!)
            || own.GetParameters().Any(parameter => CanReceive(parameter.ParameterType));
    }

    IlInstruction Decode(byte[] bytes, int offset)
    {
        OpCode encoded = OpCodesByValue[bytes[offset] == 0xFE ? BinaryPrimitives.ReadInt16BigEndian(bytes.AsSpan(offset)) : bytes[offset]];
        int start = offset + encoded.Size;
        int Word(int index) => BinaryPrimitives.ReadInt32LittleEndian(bytes.AsSpan(start + 4 * index));
        var (size, number) = encoded.OperandType switch
        {
            OperandType.InlineNone => (0, 0L),
            OperandType.ShortInlineVar => (1, bytes[start]),
            OperandType.ShortInlineI or OperandType.ShortInlineBrTarget => (1, (sbyte)bytes[start]),
            OperandType.InlineVar => (2, BinaryPrimitives.ReadUInt16LittleEndian(bytes.AsSpan(start))),
            OperandType.InlineI8 or OperandType.InlineR => (8, BinaryPrimitives.ReadInt64LittleEndian(bytes.AsSpan(start))),
            OperandType.InlineSwitch => (4 + 4 * Word(0), Word(0)),
            _ => (4, Word(0)),
        };
        int end = start + size;
        var code = (ILOpCode)encoded.Value;
        int[] targets = code == Switch ? [.. Enumerable.Range(1, (int)number).Select(i => end + Word(i))]
            : code.IsBranch() ? [end + (int)number] : [];
        bool namesMember = encoded.OperandType
            is OperandType.InlineMethod or OperandType.InlineField or OperandType.InlineType or OperandType.InlineTok;
        (code, number) = GeneralForm(code, number);
        return new(offset, end, encoded, code, number, namesMember ? Resolve((int)number) : null, targets);
    }

    static (ILOpCode, long) GeneralForm(ILOpCode code, long number) => code switch
    {
        >= Ldarg_0 and <= Ldarg_3 => (Ldarg, code - Ldarg_0),
        >= Ldloc_0 and <= Ldloc_3 => (Ldloc, code - Ldloc_0),
        >= Stloc_0 and <= Stloc_3 => (Stloc, code - Stloc_0),
        >= Ldc_i4_m1 and <= Ldc_i4_8 => (Ldc_i4, (int)code - (int)Ldc_i4_0),
        // The long forms of these six are numbered in the same order.
        >= Ldarg_s and <= Stloc_s => (Ldarg + (ushort)(code - Ldarg_s), number),
        Ldc_i4_s => (Ldc_i4, number),
        _ => (code.IsBranch() ? code.GetLongBranch() : code, number),
    };

    MemberInfo? Resolve(int token)
    {
        try
        {
            return Method.Module.ResolveMember(
                token, Method.DeclaringType!.GetGenericArguments(), Method.IsGenericMethod ? Method.GetGenericArguments() : null);
        }
        catch (Exception error) when (error is IOException or TypeLoadException or MissingMemberException or ArgumentException)
        {
            return null; // A branch that never runs may name what is not there.
        }
    }
}
