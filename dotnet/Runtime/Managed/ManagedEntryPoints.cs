using System.Linq.Expressions;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The entry points of a wrapped type, found by their attribute. A generic one can have any type arguments.</summary>
internal sealed class ManagedEntryPoints(Type type, bool hasInstance) : EntryPoints(type, hasInstance, MarkedIn(type))
{
    // A call site binds again for each new table.
    static readonly MemberCache<Type, ManagedEntryPoints> ofTypes = new(), ofInstances = new();

    protected override string Source => "The program";

    public static EntryPoints Of(Type type, bool hasInstance) =>
        (hasInstance ? ofInstances : ofTypes).GetOrAdd(type, type => new(type, hasInstance));

    static IEnumerable<MethodInfo> MarkedIn(Type? type) => type == null ? [] : type.GetMethods(Satellite.Declared)
        .Where(method => method.IsDefined(typeof(EntryPointAttribute), inherit: false) && !DeviceCalls.IsIgnored(method))
        .Concat(MarkedIn(type.BaseType));

    /// <summary>A worker runs one block at a time.</summary>
    public override int MaxBlocksPerSM(HybRunner runner, MethodInfo method, int threads, int sharedBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(threads);
        ArgumentOutOfRangeException.ThrowIfNegative(sharedBytes);
        return Has(method.Name) ? 1 : throw Missing(method.Name);
    }

    protected override Expression CallOf(Overload chosen, Expression proxy) => ManagedCall.Of(chosen.Method).With(proxy, chosen.Arguments);

    protected override MethodInfo? Instantiate(MethodInfo method, Type[] typeArguments, Operand[] operands)
    {
        if (!method.IsGenericMethodDefinition) return method;
        var inferred = new Type?[method.GetGenericArguments().Length];
        ParameterInfo[] parameters = method.GetParameters();
        for (int i = 0; i < operands.Length; i++)
            if (parameters.ElementAtOrDefault(operands[i].PositionIn(parameters, i)) is { } parameter && operands[i].Type is { } given)
                Infer(Conversions.ValueType(parameter), given, inferred);
        Type[] chosen = typeArguments is [] ? [.. inferred.OfType<Type>()] : typeArguments;
        try
        {
            return method.MakeGenericMethod(chosen);
        }
        catch (ArgumentException)
        {
            return null; // Some are missing, or break a constraint.
        }
    }

    static void Infer(Type declared, Type given, Type?[] inferred)
    {
        if (declared.IsGenericMethodParameter)
        {
            ref Type? found = ref inferred[declared.GenericParameterPosition];
            if (found == null || Conversions.IsStandard(found, given)) found = given;
            return;
        }
        if (!declared.ContainsGenericParameters) return;
        if (Layout.ElementTypeOf(declared) is { } element && Layout.ElementTypeOf(given) is { } givenElement)
            Infer(element, givenElement, inferred);
        else if (declared.IsGenericType && Supertypes(given).FirstOrDefault(declared.HasSameMetadataDefinitionAs) is { } instance)
            foreach (var (inner, givenInner) in declared.GenericTypeArguments.Zip(instance.GenericTypeArguments))
                Infer(inner, givenInner, inferred);
    }

    static IEnumerable<Type> Supertypes(Type? type) => type == null ? [] : [type, .. type.GetInterfaces(), .. Supertypes(type.BaseType)];
}
