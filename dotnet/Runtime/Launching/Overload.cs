using System.Dynamic;
using System.Linq.Expressions;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>An argument at a dynamic call site.</summary>
internal sealed class Operand
{
    public readonly string? Name;
    public readonly bool IsReference;
    /// <summary>Null for a null value with no type.</summary>
    public readonly Type? Type;
    public readonly Expression Value;
    /// <summary>What has to hold for a later call at this site to bind in the same way.</summary>
    public BindingRestrictions Restrictions = BindingRestrictions.Empty;

    readonly object? constant;

    public Operand(DynamicMetaObject argument, string? name, bool isConstant)
    {
        (Name, Value, Type) = (name, argument.Expression, argument.Expression.Type);
        IsReference = Value is ParameterExpression { IsByRef: true };
        if (isConstant && Type != typeof(object)) constant = argument.Value;
        if (IsReference || Type != typeof(object)) return;

        Type = argument.Value?.GetType();
        Restrictions = Type == null
            ? BindingRestrictions.GetInstanceRestriction(Value, null)
            : BindingRestrictions.GetTypeRestriction(Value, Type);
        if (Type != null) Value = Expression.Convert(Value, Type);
    }

    /// <summary>The parameter that it is for, or -1.</summary>
    public int PositionIn(ParameterInfo[] parameters, int ownPosition) =>
        Name == null ? ownPosition : Array.FindIndex(parameters, parameter => parameter.Name == Name);

    /// <summary>The argument as the stub takes it, or null if it does not convert.</summary>
    public Expression? ConvertTo(ParameterInfo parameter)
    {
        Type to = Conversions.PassedType(parameter);
        if (IsReference) return Conversions.TakesReference(parameter) && Type == to ? Value : null;
        if (Conversions.NeedsReference(parameter)) return null;
        if (Type == null)
            return !to.IsValueType || Nullable.GetUnderlyingType(to) != null ? Expression.Default(to) : null;
        if (Conversions.IsStandard(Type, to) || ConstantFits(to)) return Conversions.Convert(Value, to);
        if (StandsInForArray(parameter)) return Value;
        return Conversions.UserDefined(Type, to) is { } method
            ? Expression.Call(method, Conversions.Convert(Value, Conversions.Source(method)))
            : null;
    }

    public bool IsRawPointerFor(ParameterInfo parameter) => Type == typeof(IntPtr) && StandsInForArray(parameter);

    // An array, a resident array and a device pointer all reach the kernel as an address and a length.
    bool StandsInForArray(ParameterInfo parameter) =>
        VectorElement(parameter.ParameterType) is { } element
            && (Type == typeof(IntPtr) || VectorElement(Type!) == element);

    static Type? VectorElement(Type type) => type.IsArray && !type.IsSZArray ? null : Layout.ElementTypeOf(type);

    bool ConstantFits(Type to)
    {
        if (constant is not (int or long) || !to.IsValueType) return false;
        // Call sites that differ only in their constants share rules.
        Restrictions = Restrictions.Merge(
            BindingRestrictions.GetExpressionRestriction(Expression.Equal(Value, Expression.Constant(constant))));
        return Conversions.ConstantFits(constant, to);
    }

    public override string ToString() =>
        $"{(Name == null ? "" : Name + ": ")}{(IsReference ? "ref " : "")}{Type?.Name ?? "null"}";
}

/// <summary>An entry point that a call's arguments fit.</summary>
internal sealed class Overload(MethodInfo method, Operand[] operands)
{
    public readonly MethodInfo Method = method;
    /// <summary>By parameter.</summary>
    public readonly Expression[] Arguments = new Expression[method.GetParameters().Length];
    public readonly bool[] RawPointers = new bool[method.GetParameters().Length];

    // By operand.
    readonly Type[] targets = new Type[operands.Length];

    public bool TryBind()
    {
        ParameterInfo[] parameters = Method.GetParameters();
        for (int i = 0; i < operands.Length; i++)
        {
            Operand operand = operands[i];
            int at = operand.PositionIn(parameters, i);
            if (at < 0 || at >= parameters.Length || Arguments[at] != null) return false;
            if (operand.ConvertTo(parameters[at]) is not { } converted) return false;
            (Arguments[at], RawPointers[at]) = (converted, operand.IsRawPointerFor(parameters[at]));
            targets[i] = Conversions.PassedType(parameters[at]);
        }
        foreach (ParameterInfo parameter in parameters.Where(p => Arguments[p.Position] == null))
        {
            if (!parameter.HasDefaultValue) return false;
            Type type = Conversions.PassedType(parameter);
            Arguments[parameter.Position] = parameter.DefaultValue is { } value
                ? Conversions.Convert(Expression.Constant(value), type)
                : Expression.Default(type);
        }
        return true;
    }

    public bool IsBetterThan(Overload other)
    {
        // A derived class's method hides the inherited ones.
        if (Method.DeclaringType != other.Method.DeclaringType)
            return Method.DeclaringType!.IsSubclassOf(other.Method.DeclaringType!);
        if (other.WinsAnArgumentAgainst(this)) return false;
        if (WinsAnArgumentAgainst(other)) return true;
        if (!targets.SequenceEqual(other.targets)) return false;
        return Method.IsGenericMethod != other.Method.IsGenericMethod
            ? other.Method.IsGenericMethod
            : Arguments.Length == operands.Length && other.Arguments.Length > operands.Length;
    }

    bool WinsAnArgumentAgainst(Overload other) =>
        Enumerable.Range(0, operands.Length).Any(
            i => Conversions.IsBetter(operands[i].Type, targets[i], other.targets[i]));
}
