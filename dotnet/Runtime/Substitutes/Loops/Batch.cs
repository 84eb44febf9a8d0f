using Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>Items that threads can take by their positions: the start of an array, or else a list.</summary>
internal readonly struct Batch<T>(T[]? array, IList<T>? list, int length) : ISequence<Batch<T>, T>
{
    public static bool IsDense => true;

    public int Length => length;

    public static Batch<T> Of(IList<T> list) => list is T[] array ? new(array, null, array.Length) : new(null, list, list.Count);

    /// <summary>It has fewer than <paramref name="room"/> only at the source's end.</summary>
    public static Batch<T> Read<S>(ref Cursor<S, T> source, int room) where S : struct, ISequence<S, T>
    {
        var items = new T[room];
        int count = 0;
        while (count < room && source.MoveNext()) items[count++] = source.Current;
        return new(items, null, count);
    }

    public void Open(Reading reading) { }

    public bool TryGet(int position, out T item)
    {
        item = list is null ? Unchecked.At(array!, position) : list[position];
        return true;
    }

    public void End() { }

    public void Dispose() { }
}
