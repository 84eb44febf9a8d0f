using System.Dynamic;
using System.Linq.Expressions;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The entry points of a wrapped type, and the binding of calls to them.</summary>
internal abstract class EntryPoints(Type type, bool hasInstance, IEnumerable<MethodInfo> methods)
{
    readonly ILookup<string, MethodInfo> byName = methods.ToLookup(method => method.Name);

    public bool IsEmpty => byName.Count == 0;

    /// <summary>Where they were looked for, as the start of a sentence.</summary>
    protected abstract string Source { get; }

    public bool Has(string name) => byName.Contains(name);

    public MethodInfo Single(string name) => byName[name].ToArray() switch
    {
        [] => throw Missing(name),
        [var only] => only,
        _ => throw new AmbiguousMatchException(
            $"{type.Name}.{name} has several entry points. Pass a delegate to one of them."),
    };

    public MissingMethodException Missing(string name) => new(
        $"{Source} has no entry point {type.Name}.{name}. Mark it [EntryPoint] and rebuild." +
        (IsEmpty ? "" : $" It has: {string.Join(", ", byName.Select(group => group.Key))}."));

    public abstract int MaxBlocksPerSM(HybRunner runner, MethodInfo method, int threads, int sharedBytes);

    protected abstract Expression CallOf(Overload chosen, Expression proxy);

    /// <summary>The instance of a generic method that a call may mean, or null if there is none.</summary>
    protected virtual MethodInfo? Instantiate(MethodInfo method, Type[] typeArguments, Operand[] operands) => method;

    public DynamicMetaObject Bind(
        InvokeMemberBinder binder, Expression proxy, DynamicMetaObject[] arguments, BindingRestrictions rules)
    {
        int positional = arguments.Length - binder.CallInfo.ArgumentNames.Count;
        string? NameOf(int i) => i < positional ? null : binder.CallInfo.ArgumentNames[i - positional];
        Operand[] operands = [.. arguments.Select((value, i) => new Operand(value, NameOf(i), IsConstant(binder, i)))];
        Overload chosen = Choose(binder.Name, TypeArguments(binder), operands);
        foreach (Operand operand in operands) rules = rules.Merge(operand.Restrictions);
        return new DynamicMetaObject(CallOf(chosen, proxy), rules);
    }

    Overload Choose(string name, Type[] typeArguments, Operand[] operands)
    {
        Overload[] fitting = [.. byName[name]
            .Select(method => Instantiate(method, typeArguments, operands)).OfType<MethodInfo>()
            .Where(method => typeArguments is [] || method.GetGenericArguments().SequenceEqual(typeArguments))
            .Select(method => new Overload(method, operands))
            .Where(overload => overload.TryBind())];
        string call = $"{type.Name}.{name}{List(typeArguments)}({string.Join(", ", (object[])operands)})";
        if (fitting.Length == 0)
            throw new MissingMethodException($"No entry point fits the call {call}. There are: {Describe(byName[name])}.");

        Overload chosen = Array.Find(fitting, best => fitting.All(other => other == best || best.IsBetterThan(other)))
            ?? throw new AmbiguousMatchException(
                $"The call {call} fits several entry points: {Describe(fitting.Select(o => o.Method))}.");
        if (!chosen.Method.IsStatic && !hasInstance)
            throw new InvalidOperationException(
                $"{call} is an instance method. Pass an instance to Wrap, not the type.");
        if (OverrideOf(chosen.Method) is { } derived)
            throw new MissingMethodException(
                $"{derived.DeclaringType!.Name} overrides the entry point {name}. Mark the override [EntryPoint]" +
                " too, and rebuild.");
        return chosen;
    }

    MethodInfo? OverrideOf(MethodInfo method)
    {
        if (!method.IsVirtual) return null;
        for (Type? level = type; level != null && level != method.DeclaringType; level = level.BaseType)
            foreach (MethodInfo other in level.GetMethods(Satellite.Declared))
                if (other.GetBaseDefinition().HasSameMetadataDefinitionAs(method.GetBaseDefinition())) return other;
        return null;
    }

    static string List(Type[] types) => types.Length == 0 ? "" : $"<{string.Join(", ", types.Select(t => t.Name))}>";

    static string Describe(IEnumerable<MethodInfo> methods) => string.Join("; ", methods.Select(method =>
        method.Name + List(method.GetGenericArguments()) + "(" + string.Join(", ", method.GetParameters().Select(p =>
            $"{(Conversions.NeedsReference(p) ? "ref " : "")}{Conversions.ValueType(p).Name} {p.Name}")) + ")"));

    // C#'s binder keeps these two facts to itself. Another language's call has no type arguments and no constants.
    static Type[] TypeArguments(InvokeMemberBinder binder) =>
        Peek(binder, "TypeArguments") is IEnumerable<Type> types ? [.. types] : [];

    static bool IsConstant(InvokeMemberBinder binder, int index) =>
        Peek(binder, "_argumentInfo") is object[] infos && Peek(infos[index + 1], "LiteralConstant") is true;

    static object? Peek(object owner, string name) =>
        owner.GetType().GetProperty(name, Satellite.Declared)?.GetValue(owner)
        ?? owner.GetType().GetField(name, Satellite.Declared)?.GetValue(owner);
}
