namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>Comparisons by a given comparer, or else by the default one.</summary>
internal static class Comparisons
{
    public static bool AreEqual<T>(T a, T b, IEqualityComparer<T>? comparer) =>
        comparer is null ? EqualityComparer<T>.Default.Equals(a, b) : comparer.Equals(a, b);

    public static int Hash<T>(T value, IEqualityComparer<T>? comparer) =>
        value is null ? 0 : comparer is null ? EqualityComparer<T>.Default.GetHashCode(value) : comparer.GetHashCode(value);

    public static int Compare<T>(T a, T b, IComparer<T>? comparer) =>
        comparer is not null ? comparer.Compare(a, b)
        : !IsNumber<T>() ? Comparer<T>.Default.Compare(a, b)
        : Precedes(a, b, null) ? -1 : Precedes(b, a, null) ? 1 : 0;

    public static bool Follows<T>(T a, T b, IComparer<T>? comparer) =>
        comparer is not null ? comparer.Compare(a, b) > 0 : IsNumber<T>() ? Precedes(b, a, null) : Comparer<T>.Default.Compare(a, b) > 0;

    /// <summary>For numbers this takes no branch. A NaN comes before all others.</summary>
    public static bool Precedes<T>(T a, T b, IComparer<T>? comparer)
    {
        if (comparer is not null) return comparer.Compare(a, b) < 0;
        if (typeof(T) == typeof(int)) return (int)(object)a! < (int)(object)b!;
        if (typeof(T) == typeof(long)) return (long)(object)a! < (long)(object)b!;
        if (typeof(T) == typeof(float)) return !((float)(object)a! >= (float)(object)b!) & !float.IsNaN((float)(object)b!);
        if (typeof(T) == typeof(double)) return !((double)(object)a! >= (double)(object)b!) & !double.IsNaN((double)(object)b!);
        return Comparer<T>.Default.Compare(a, b) < 0;
    }

    static bool IsNumber<T>() => typeof(T) == typeof(int) || typeof(T) == typeof(long) || typeof(T) == typeof(float) || typeof(T) == typeof(double);
}
