namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>The host's own answers, which it sends with a launch. No field is readonly, or the compiler would try to evaluate it.</summary>
[SubstituteFor("System.Environment")]
internal static class HostValues
{
    static int processorCount = Environment.ProcessorCount;
    static string newLine = Environment.NewLine;

    public static int get_ProcessorCount() => processorCount;

    public static string get_NewLine() => newLine;
}

/// <summary>A record's hash starts with that of its type, which differs in each process.</summary>
internal static class TypeHashes
{
    /// <summary>The compiler puts a test for each record before this, once it knows them all.</summary>
    [HybNoInline]
    public static int Of(long id) => TypeHash<object>.Value + (int)id;
}

internal static class TypeHash<T>
{
    public static int Value = typeof(T).GetHashCode();
}
