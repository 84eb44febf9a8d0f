using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The compiler expands these itself. Their bodies serve the host, which may be handed a chain that a kernel has made.

/// <summary>What calling some lambdas can do, besides reading memory.</summary>
internal enum Effects
{
    None,

    /// <summary>Only by a null reference, a wrong index or the like.</summary>
    MayFailChecks,
    MayThrow,
    Any,
}

/// <summary>The compiler answers these once it sees enough of their callers. Failing that, their bodies do.</summary>
internal static class Purity
{
    /// <summary>Of all the delegates in a struct. It is <see cref="Effects.Any"/> if that holds an interface, or an unknown delegate.</summary>
    public static Effects EffectsOf<T>(T value) => Effects.Any;

    /// <summary>The items of a dense sequence. It is null if they can as well be read from the sequence wherever the array is used.</summary>
    public static T[]? Snapshot<S, T>(S sequence) where S : struct, ISequence<S, T> => Operators.ToArray(new Items<S, T>(sequence));
}

internal static class Unchecked
{
    /// <summary>Whether no class of the program derives from <see cref="List{T}"/> and has an enumerator of its own.</summary>
    public static bool AreListsAlike<T>() => false;

    /// <summary>An element at an index that is known to be in range.</summary>
    public static T At<T>(T[] array, int index) => array[index];

    /// <summary>The start of an array that is not used again. A kernel copies nothing.</summary>
    public static T[] Truncate<T>(T[] array, int length) => array[..length];

    public static T[] ItemsOf<T>(List<T> list) => (T[])Field(list, "_items");

    public static int VersionOf<T>(List<T> list) => (int)Field(list, "_version");

    /// <summary>Fills an empty list with an array that is not used again. A kernel copies nothing.</summary>
    public static void Adopt<T>(List<T> list, T[] items) => list.AddRange(items);

    static object Field<T>(List<T> list, string name) =>
        typeof(List<T>).GetField(name, BindingFlags.Instance | BindingFlags.NonPublic)!.GetValue(list)!;
}
