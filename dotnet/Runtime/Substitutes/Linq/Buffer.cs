namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>An array that grows as items are added, up to a known limit.</summary>
internal struct Buffer<T>(int limit)
{
    const int FirstCapacity = 16;

    T[] items = new T[Math.Min(limit, FirstCapacity)];

    public int Count { get; private set; }

    public readonly ref T this[int index] => ref items[index];

    public void Add(T item)
    {
        if (Count == items.Length) items = Grown(items, limit);
        items[Count++] = item;
    }

    public readonly T[] Finish() => Unchecked.Truncate(items, Count);

    [HybNoInline]
    static T[] Grown(T[] items, int limit)
    {
        // Nothing is freed as it grows, so it takes few, large steps while it is small.
        var grown = new T[Math.Min(items.Length * (items.Length < 4096 ? 4L : 2L), limit)];
        for (int i = 0; i < items.Length; i++) grown[i] = items[i];
        return grown;
    }
}
