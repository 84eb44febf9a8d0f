namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>The keys of an <c>OrderBy</c> and its <c>ThenBy</c>s: those of a row of items, and those of one item that is held.</summary>
internal interface IKeys<T>
{
    /// <summary>Makes a row. As in .NET, one level has all its keys before the next has any.</summary>
    void Compute(T[] items);

    /// <summary>Makes a row that is still to be filled.</summary>
    void Reserve(int count);

    int Compare(int a, int b);

    void Hold(T item);

    int CompareHeld(int slot);

    void StoreHeld(int slot);

    void Move(int from, int to);

    /// <summary>
    /// Compares an item with the held one, and holds it instead if the result has this sign. A later level's key is computed only if needed.
    /// </summary>
    int Challenge(T item, int sign);
}

internal struct Key<T, K>(Func<T, K> selector, IComparer<K>? comparer, bool descends) : IKeys<T>
{
    K[] row = null!;
    K held = default!;

    public void Compute(T[] items)
    {
        var keys = new K[items.Length];
        for (int i = 0; i < keys.Length; i++) keys[i] = selector(Unchecked.At(items, i));
        row = keys;
    }

    public void Reserve(int count) => row = new K[count];

    public readonly int Compare(int a, int b) => Order(Unchecked.At(row, a), Unchecked.At(row, b));

    public void Hold(T item) => held = selector(item);

    public readonly int CompareHeld(int slot) => Order(held, Unchecked.At(row, slot));

    public readonly void StoreHeld(int slot) => row[slot] = held;

    public readonly void Move(int from, int to) => row[to] = Unchecked.At(row, from);

    public int Challenge(T item, int sign)
    {
        K key = selector(item);
        int order = Order(key, held);
        if (sign < 0 ? order < 0 : order > 0) held = key;
        return order;
    }

    readonly int Order(K a, K b) => descends ? Comparisons.Compare(b, a, comparer) : Comparisons.Compare(a, b, comparer);
}

internal struct Then<T, A, B>(A first, B second) : IKeys<T> where A : IKeys<T> where B : IKeys<T>
{
    public void Compute(T[] items)
    {
        first.Compute(items);
        second.Compute(items);
    }

    public void Reserve(int count)
    {
        first.Reserve(count);
        second.Reserve(count);
    }

    public int Compare(int a, int b) => first.Compare(a, b) is not 0 and int order ? order : second.Compare(a, b);

    public void Hold(T item)
    {
        first.Hold(item);
        second.Hold(item);
    }

    public int CompareHeld(int slot) => first.CompareHeld(slot) is not 0 and int order ? order : second.CompareHeld(slot);

    public void StoreHeld(int slot)
    {
        first.StoreHeld(slot);
        second.StoreHeld(slot);
    }

    public void Move(int from, int to)
    {
        first.Move(from, to);
        second.Move(from, to);
    }

    public int Challenge(T item, int sign)
    {
        int order = first.Challenge(item, sign);
        if (order == 0) return second.Challenge(item, sign);
        if (order < 0 == sign < 0) second.Hold(item);
        return order;
    }
}

/// <summary>The keys of a chain whose type is not known. Each enumeration starts by boxing a copy of them for itself.</summary>
internal struct UnknownKeys<T>(IKeyed<T> chain) : IKeys<T>
{
    IKeys<T>? own;

    IKeys<T> Own => own ??= chain.CopyKeys();

    public void Compute(T[] items) => Own.Compute(items);

    public void Reserve(int count) => Own.Reserve(count);

    public readonly int Compare(int a, int b) => own!.Compare(a, b);

    public void Hold(T item) => Own.Hold(item);

    public readonly int CompareHeld(int slot) => own!.CompareHeld(slot);

    public readonly void StoreHeld(int slot) => own!.StoreHeld(slot);

    public readonly void Move(int from, int to) => own!.Move(from, to);

    public readonly int Challenge(T item, int sign) => own!.Challenge(item, sign);
}

internal interface IKeyed<T>
{
    IKeys<T> CopyKeys();
}
