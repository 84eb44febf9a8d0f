using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>
/// <c>Array.Sort</c>, <c>List.Sort</c> and <c>Span.Sort</c> over the whole GPU. A missing last argument is null.
/// </summary>
internal static class Sorts
{
    public static void Sort<K>(K[] array, IComparer<K>? comparer) => Sort(Whole(array), comparer);

    public static void Sort<K>(K[] array, Comparison<K> comparison) => Sort(Whole(array), comparison);

    public static void Sort<K>(K[] array, int index, int length, IComparer<K>? comparer) =>
        Sort(Range(Whole(array), index, length), comparer);

    public static void Sort<K, I>(K[] keys, I[]? items, IComparer<K>? comparer) =>
        Sort(keys, items, 0, Whole(keys).Length, comparer);

    public static void Sort<K, I>(K[] keys, I[]? items, int index, int length, IComparer<K>? comparer) =>
        SortBoth(Range(Whole(keys), index, length), items == null ? [] : Range(Whole(items), index, length), comparer);

    public static void Sort<K>(List<K> list, IComparer<K>? comparer) => Sort(Changed(list), comparer);

    public static void Sort<K>(List<K> list, Comparison<K> comparison) => Sort(Changed(list), comparison);

    public static void Sort<K>(List<K> list, int index, int count, IComparer<K>? comparer) =>
        Sort(Range(Changed(list), index, count), comparer);

    public static void Sort<K>(Span<K> keys, IComparer<K>? comparer)
    {
        if (comparer == null && typeof(K).IsPrimitive && !IsFloat<K>()) SortIntegers(keys);
        else SortBoth(keys, Span<byte>.Empty, comparer);
    }

    public static void Sort<K>(Span<K> keys, Comparison<K> comparison) => SortBoth(keys, Span<byte>.Empty, comparison);

    public static void Sort<K, I>(Span<K> keys, Span<I> items, IComparer<K>? comparer) =>
        SortBoth(keys, AsLong(items, keys.Length), comparer);

    public static void Sort<K, I>(Span<K> keys, Span<I> items, Comparison<K> comparison) =>
        SortBoth(keys, AsLong(items, keys.Length), comparison);

    public static void Sort<K, C>(Span<K> keys, C comparer) where C : IComparer<K>? => Sort(keys, (IComparer<K>?)comparer);

    public static void Sort<K, I, C>(Span<K> keys, Span<I> items, C comparer) where C : IComparer<K>? =>
        Sort(keys, items, (IComparer<K>?)comparer);

    internal static void ThrowInconsistent() =>
        throw new ArgumentException("Unable to sort because the IComparer.Compare() method returns inconsistent results.");

    static Span<T> Whole<T>(T[] array) => array == null
        ? throw new ArgumentNullException(nameof(array))
        : MemoryMarshal.CreateSpan(ref MemoryMarshal.GetArrayDataReference(array), array.Length);

    static Span<T> Changed<T>(List<T> list)
    {
        Spread.VersionOf(list)++;
        return Part(Whole(Linq.Unchecked.ItemsOf(list)), 0, list.Count);
    }

    static Span<T> Range<T>(Span<T> all, int index, int length)
    {
        if (index < 0) throw new ArgumentOutOfRangeException(nameof(index), "Non-negative number required.");
        if (length < 0) throw new ArgumentOutOfRangeException(nameof(length), "Non-negative number required.");
        if (all.Length - index < length) throw new ArgumentException("Offset and length were out of bounds for the array.");
        return Part(all, index, length);
    }

    static Span<T> Part<T>(Span<T> all, int index, int length) =>
        MemoryMarshal.CreateSpan(ref Unsafe.Add(ref MemoryMarshal.GetReference(all), index), length);

    static Span<T> AsLong<T>(Span<T> items, int length) =>
        items.Length == length ? items : throw new ArgumentException("Length of items must be same as length of keys.");

    static bool IsFloat<K>() => typeof(K) == typeof(float) | typeof(K) == typeof(double) | typeof(K) == typeof(Half);

    /// <summary>Equal integers cannot be told apart, so the faster sort will do.</summary>
    static void SortIntegers<K>(Span<K> keys)
    {
        K[] sorted = Spread.Buffer<K>(keys.Length);
        for (int i = 0; i < keys.Length; i++)
        {
            Spread.Loop();
            sorted[i] = keys[i];
        }
        sorted = MergeSort.Sort(sorted, new ComparerOrDefault<K>(null));
        for (int i = 0; i < keys.Length; i++)
        {
            Spread.Loop();
            keys[i] = sorted[i];
        }
    }

    static void SortBoth<K, I>(Span<K> keys, Span<I> items, Comparison<K> comparison)
    {
        if (comparison == null) throw new ArgumentNullException(nameof(comparison));
        new IntroSort<K, I, ComparerOf<K>>(keys, items, new(comparison), isComparable: false).Run();
    }

    static void SortBoth<K, I>(Span<K> keys, Span<I> items, IComparer<K>? comparer)
    {
        bool isComparable = typeof(IComparable<K>).IsAssignableFrom(typeof(K))
            && (comparer == null || comparer == Comparer<K>.Default);
        if (IsFloat<K>() && isComparable)
        {
            int skipped = MoveNaNsToFront(keys, new IntroSort<K, I, ComparerOrDefault<K>>(keys, items, default, true));
            keys = Part(keys, skipped, keys.Length - skipped);
            items = items.IsEmpty ? items : Part(items, skipped, items.Length - skipped);
        }
        new IntroSort<K, I, ComparerOrDefault<K>>(keys, items, new(comparer), isComparable).Run();
    }

    /// <summary>As .NET does, by swapping each with the first key that is not known to be one. Gives their number.</summary>
    static int MoveNaNsToFront<K, I>(Span<K> keys, IntroSort<K, I, ComparerOrDefault<K>> both)
    {
        var marks = new Marks(keys.Length);
        for (int i = 0; i < keys.Length; i++)
        {
            Spread.Loop();
            marks.Set(i, keys[i] is float.NaN or double.NaN || keys[i] is Half half && Half.IsNaN(half));
        }
        int count = marks.Scan();
        if (count == 0) return 0;
        int[] positions = Spread.Buffer<int>(count);
        for (int i = 0; i < keys.Length; i++)
        {
            Spread.Loop();
            if (marks.IsSet(i)) positions[marks.Before(i)] = i;
        }
        for (int i = 0; i < count; i++)
        {
            Spread.Alone();
            both.Swap(i, positions[i]);
        }
        return count;
    }
}
