using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Runs static constructors before a launch, since the device cannot run them at a class's first use.</summary>
internal static class StaticConstructors
{
    static readonly MemberCache<Type, TypeInitializationException> failures = new();

    /// <summary>If the kernel checks for a failure, the exception waits until it uses the class.</summary>
    public static void Run(Type type, bool isChecked)
    {
        if (isChecked && FailureOf(type) != null) return;
        try
        {
            RuntimeHelpers.RunClassConstructor(type.TypeHandle);
        }
        catch (TypeInitializationException error) when (isChecked)
        {
            Type flag = typeof(StaticConstructor<>).MakeGenericType(type);
            flag.GetField(nameof(StaticConstructor<object>.HasFailed))!.SetValue(null, true);
            failures.Add(type, error);
        }
    }

    public static TypeInitializationException? FailureOf(Type type) => failures.Find(type);
}

/// <summary>The compiler knows this class by name. Kernels are sent its field like any other static.</summary>
internal static class StaticConstructor<T>
{
#pragma warning disable CS0649 // It is set by reflection.
    public static bool HasFailed;
#pragma warning restore CS0649
}
