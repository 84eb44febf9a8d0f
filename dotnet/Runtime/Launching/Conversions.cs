using System.Linq.Expressions;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>C#'s implicit conversions, for choosing an overload.</summary>
internal static class Conversions
{
    static readonly Type[] Reals = [typeof(float), typeof(double), typeof(decimal)];

    // Each integer type's range. A native integer converts from what fits 32 bits, and to what holds 64.
    static readonly Dictionary<Type, (Int128 Min, Int128 Max)> Integers = new()
    {
        [typeof(sbyte)] = (sbyte.MinValue, sbyte.MaxValue),
        [typeof(byte)] = (0, byte.MaxValue),
        [typeof(short)] = (short.MinValue, short.MaxValue),
        [typeof(ushort)] = (0, ushort.MaxValue),
        [typeof(char)] = (0, ushort.MaxValue),
        [typeof(int)] = (int.MinValue, int.MaxValue),
        [typeof(uint)] = (0, uint.MaxValue),
        [typeof(long)] = (long.MinValue, long.MaxValue),
        [typeof(ulong)] = (0, ulong.MaxValue),
        [typeof(nint)] = (long.MinValue, long.MaxValue),
        [typeof(nuint)] = (0, ulong.MaxValue),
    };

    /// <summary>The type of a parameter's value, whether or not it is passed by reference.</summary>
    public static Type ValueType(ParameterInfo parameter) =>
        parameter.ParameterType.IsByRef ? parameter.ParameterType.GetElementType()! : parameter.ParameterType;

    public static Type PassedType(ParameterInfo parameter) =>
        ValueType(parameter) is var type && (type.IsPointer || type.IsFunctionPointer) ? typeof(IntPtr) : type;

    public static bool TakesReference(ParameterInfo parameter) => parameter.ParameterType.IsByRef;

    /// <summary>Whether the caller has to write <c>ref</c> or <c>out</c>, as it need not for <c>in</c>.</summary>
    public static bool NeedsReference(ParameterInfo parameter) =>
        TakesReference(parameter) && !parameter.CustomAttributes.Any(
            attribute => attribute.AttributeType.Name is "IsReadOnlyAttribute" or "RequiresLocationAttribute");

    public static bool IsStandard(Type from, Type to)
    {
        if (Nullable.GetUnderlyingType(to) is { } inner)
            return IsStandard(Nullable.GetUnderlyingType(from) ?? from, inner);
        // The CLR, unlike C#, takes an int[] for a uint[].
        if (from.IsArray && to.IsArray && to.GetElementType()!.IsValueType) return from == to;
        if (to.IsAssignableFrom(from) || from == typeof(float) && to == typeof(double)) return true;
        if (!Integers.TryGetValue(from, out var source)) return false;
        if (to == typeof(char) || !TryGetTargetRange(to, out var target)) return Reals.Contains(to);
        return target.Min <= source.Min && source.Max <= target.Max;
    }

    static bool TryGetTargetRange(Type type, out (Int128 Min, Int128 Max) range) =>
        Integers.TryGetValue(
            type == typeof(nint) ? typeof(int) : type == typeof(nuint) ? typeof(uint) : type, out range);

    /// <summary>
    /// Whether a constant converts though its type does not, as 5 does to <c>byte</c> and 0 to an enum.
    /// </summary>
    public static bool ConstantFits(object? constant, Type to)
    {
        to = Nullable.GetUnderlyingType(to) ?? to;
        if (constant is long wide) return to.IsEnum ? wide == 0 : to == typeof(ulong) && wide >= 0;
        if (constant is not int value) return false;
        return to.IsEnum
            ? value == 0
            : to != typeof(char) && TryGetTargetRange(to, out var range) && range.Min <= value && value <= range.Max;
    }

    public static MethodInfo? UserDefined(Type from, Type to)
    {
        MethodInfo[] operators = [.. new[] { from, to }
            .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static))
            .Where(m => m.Name == "op_Implicit" && m.ReturnType == to && IsStandard(from, Source(m)))];
        return Array.Find(
            operators, best => operators.All(other => best == other || IsBetter(from, Source(best), Source(other))));
    }

    public static Type Source(MethodInfo conversion) => ValueType(conversion.GetParameters()[0]);

    /// <summary>Whether C# prefers the first of two parameter types for an argument.</summary>
    public static bool IsBetter(Type? from, Type first, Type second)
    {
        if (first == second || from == second) return false;
        if (from == first || IsStandard(first, second)) return true;
        return Integers.TryGetValue(first, out var one) && Integers.TryGetValue(second, out var other)
            && one.Min < 0 && other.Min == 0 && one.Max < other.Max;
    }

    public static Expression Convert(Expression value, Type to)
    {
        if (value.Type == to) return value;
        if (Nullable.GetUnderlyingType(to) is { } inner && Nullable.GetUnderlyingType(value.Type) == null)
            return Expression.Convert(Convert(value, inner), to);
        // Expression trees know the native integers only by their operators, which take 64-bit values.
        if (to.IsPrimitive && (value.Type == typeof(nint) || to == typeof(nint)))
            value = Expression.Convert(value, typeof(long));
        if (to.IsPrimitive && (value.Type == typeof(nuint) || to == typeof(nuint)))
            value = Expression.Convert(value, typeof(ulong));
        return Expression.Convert(value, to);
    }
}
