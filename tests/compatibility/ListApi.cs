// Prints the runtime's public API, with one line for each fact that a program's source or IL can rely on.
using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using Hybridizer.Runtime.CUDAImports;

const BindingFlags declared = BindingFlags.DeclaredOnly | BindingFlags.Public | BindingFlags.NonPublic
    | BindingFlags.Instance | BindingFlags.Static;

foreach (Type type in typeof(HybRunner).Assembly.GetExportedTypes().OrderBy(t => t.FullName, StringComparer.Ordinal))
{
    Console.WriteLine($"{KindOf(type)} {type.FullName}");
    foreach (string fact in FactsOf(type).Order(StringComparer.Ordinal)) Console.WriteLine($"    {fact}");
}

static string KindOf(Type type) =>
    type.IsEnum ? "enum" : type.IsValueType ? "struct" : type.IsInterface ? "interface" : "class";

static IEnumerable<string> FactsOf(Type type)
{
    if (type.IsClass && !type.IsSealed) yield return "can be derived from";
    if (type.IsValueType && !type.IsGenericType) yield return $"has {RuntimeHelpers.SizeOf(type.TypeHandle)} bytes";
    for (Type? level = type.BaseType; type.IsClass && level?.BaseType != null; level = level.BaseType)
        yield return $"is {NameOf(level)}";
    foreach (Type contract in type.GetInterfaces().Where(contract => contract.IsVisible && !type.IsEnum))
        yield return $"is {NameOf(contract)}";
    if (type.IsSubclassOf(typeof(Attribute)))
    {
        AttributeUsageAttribute usage = type.GetCustomAttribute<AttributeUsageAttribute>()!;
        foreach (AttributeTargets target in Enum.GetValues<AttributeTargets>().Where(t => usage.ValidOn.HasFlag(t)))
            yield return $"can mark {target}";
        if (usage.AllowMultiple) yield return "can be repeated";
    }
    foreach (FieldInfo field in type.GetFields(declared).Where(f => (f.IsPublic || f.IsFamily) && !f.IsSpecialName))
        yield return field.IsLiteral
            ? $"const {field.Name} = {Literal(field.GetRawConstantValue())}"
            : $"{(field.IsStatic ? "static " : "")}{(field.IsInitOnly ? "readonly " : "")}" +
                $"{NameOf(field.FieldType)} {field.Name}";
    foreach (MethodBase method in type.GetMembers(declared).OfType<MethodBase>().Where(m => m.IsPublic || m.IsFamily))
    {
        yield return Describe(method);
        if (method.IsVirtual && !method.IsFinal && !type.IsSealed) yield return $"can override {Describe(method)}";
    }
}

static string Describe(MethodBase method) =>
    (method.IsFamily ? "protected " : "") + (method.IsStatic ? "static " : "")
    + (method.IsDefined(typeof(ExtensionAttribute)) ? "extension " : "")
    + (method is MethodInfo function ? $"{NameOf(function.ReturnType)} " : "")
    + method.Name + (method.IsGenericMethod ? List(method.GetGenericArguments()) : "")
    + $"({string.Join(", ", method.GetParameters().Select(DescribeParameter))})";

static string DescribeParameter(ParameterInfo parameter) =>
    (parameter.IsDefined(typeof(ParamArrayAttribute)) ? "params " : parameter.IsOut ? "out " : "")
    + $"{NameOf(parameter.ParameterType)} {parameter.Name}"
    + (parameter.HasDefaultValue ? $" = {Literal(parameter.RawDefaultValue)}" : "");

static string NameOf(Type type) =>
    type.IsGenericType ? type.Name.Split('`')[0] + List(type.GetGenericArguments()) : type.Name;

static string List(Type[] types) => $"<{string.Join(", ", types.Select(NameOf))}>";

static string Literal(object? value) =>
    value == null ? "default" : Convert.ToString(value, CultureInfo.InvariantCulture)!;
