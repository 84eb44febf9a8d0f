using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Says why a satellite lacks a class or a method that the host passes, and what to do about it.</summary>
internal static class Absence
{
    public static string Of(Type type, Satellite satellite)
    {
        string subject = $"its class {type}";
        if (satellite.WhyRefused(type) is { } reason) return Refused(subject, reason);
        if (type.Assembly.IsDynamic)
            return $"{subject} was generated while the program ran, and kernels are compiled when it is built." +
                " Pass an object of a class that is written in the program";
        if (!IsDotnets(type.Assembly)) return NotCompiled(subject, type.Assembly, satellite);
        return type.IsAssignableTo(typeof(IEqualityComparer<string>))
            ? "the satellite cannot hash strings in that way. Use an ordinal comparer and rebuild, or give each string a number on the host"
            : $"{subject} belongs to .NET, and no compiled assembly makes one with 'new'." +
                " Copy a sequence to a List<T>, or pass an object of a class of your own";
    }

    public static string Of(MethodInfo method, Satellite satellite)
    {
        if (method.DeclaringType is not { Assembly.IsDynamic: false } owner)
            return "its method was generated while the program ran, as by Expression.Compile, and kernels are" +
                " compiled when it is built. Pass a lambda or a method that is written in the program";
        string subject = $"its method {owner}.{method.Name}";
        if (satellite.WhyRefused(method) is { } reason) return Refused(subject, reason);
        return IsDotnets(owner.Assembly)
            ? $"{subject} belongs to .NET, and no compiled assembly names it. Pass a lambda that does the work"
            : NotCompiled(subject, owner.Assembly, satellite);
    }

    static string Refused(string subject, string reason) => $"{subject} could not be compiled: {reason.TrimEnd('.')}";

    static string NotCompiled(string subject, Assembly home, Satellite satellite) =>
        $"{subject} is not in the satellite. " + (satellite.WasCompiledFrom(home)
            ? "The compiler finds only what is named, type arguments included, in the assemblies that it is given." +
                " Name it there, or add the kernel's assembly to the calling project's <HybridizerAssemblies>"
            : $"Compile the kernel together with {home.GetName().Name}: name the kernel's assembly in that project's" +
                " <HybridizerAssemblies>, or list both in --dll-fullpaths");

    static bool IsDotnets(Assembly assembly) => assembly.GetName().Name?.StartsWith("System.") == true;
}
