using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>Items that threads can take by their positions: the start of an array, or else a list.</summary>
internal readonly record struct Items<T>(bool IsArray, T[]? Array, IList<T>? List, int Count)
{
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static bool IsIndexed(IEnumerable<T> source) => source is T[] or List<T> or IList<T>;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static Items<T> Of(IEnumerable<T> source)
    {
        if (source is T[]) return new(true, (T[])source, null, ((T[])source).Length);
        var list = (IList<T>)source;
        return new(false, null, list, list.Count);
    }

    /// <summary>It has fewer than <paramref name="room"/> only at the source's end.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static Items<T> Read(IEnumerator<T> source, int room)
    {
        var batch = new T[room];
        int count = 0;
        while (count < room && source.MoveNext()) batch[count++] = source.Current;
        return new(true, batch, null, count);
    }
}
