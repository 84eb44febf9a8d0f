namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>A part of a query whose positions can be evaluated in any order, each by any thread.</summary>
internal interface IStage<T>
{
    /// <summary>Whether every position has an item.</summary>
    static virtual bool IsDense => true;

    /// <summary>Whether <see cref="At"/> runs none of the author's code, so that an item can be fetched twice.</summary>
    static virtual bool IsStored => false;

    int Length { get; }

    /// <summary>False for a position that is filtered out.</summary>
    bool TryGet(int position, out T item);

    /// <summary>The item at a position that is known to have one.</summary>
    T At(int position);
}

/// <summary>A stage beside the type of its items, which lets C# and the compiler infer that.</summary>
internal readonly struct Query<S, T>(S stage) where S : IStage<T>
{
    public readonly S Stage = stage;
}

internal readonly struct Stored<T>(T[] items, int start, int length, bool isSpan) : IStage<T>
{
    /// <summary>Whether it is the author's own array or list, which .NET reads as a span.</summary>
    public readonly bool IsSpan = isSpan;

    public Stored(T[] items) : this(items, 0, items.Length, isSpan: false) { }

    public static bool IsStored => true;
    public int Length => length;

    public bool TryGet(int position, out T item)
    {
        item = At(position);
        return true;
    }

    public T At(int position) => items[start + position];
}

internal readonly struct Numbers(int first, int count) : IStage<int>
{
    public static bool IsStored => true;
    public int Length => count;

    public bool TryGet(int position, out int item)
    {
        item = At(position);
        return true;
    }

    public int At(int position) => first + position;
}

internal readonly struct Copies<T>(T original, int count) : IStage<T>
{
    public static bool IsStored => true;
    public int Length => count;

    public bool TryGet(int position, out T item)
    {
        item = original;
        return true;
    }

    public T At(int position) => original;
}

internal readonly struct Mapped<S, T, R>(S source, Func<T, R> selector) : IStage<R> where S : IStage<T>
{
    public static bool IsDense => S.IsDense;
    public int Length => source.Length;

    public bool TryGet(int position, out R item)
    {
        bool exists = source.TryGet(position, out T input);
        item = exists ? selector(input) : default!;
        return exists;
    }

    public R At(int position) => selector(source.At(position));
}

/// <summary>The items of which the predicate says what is <paramref name="wanted"/>.</summary>
internal readonly struct Tested<S, T>(S source, Func<T, bool> predicate, bool wanted) : IStage<T> where S : IStage<T>
{
    public static bool IsDense => false;
    public static bool IsStored => S.IsStored;
    public int Length => source.Length;

    public bool TryGet(int position, out T item) => source.TryGet(position, out item) && predicate(item) == wanted;

    public T At(int position) => source.At(position);
}

/// <summary>The items of a stage with no gaps between them, so that an item's position is its index.</summary>
internal readonly struct Packed<S, T>(S source, T[] items) : IStage<T> where S : IStage<T>
{
    public Packed(Query<S, T> query) : this(query.Stage, S.IsDense ? null! : Operators.ToArray(query)) { }

    public static bool IsStored => !S.IsDense || S.IsStored;
    public int Length => S.IsDense ? source.Length : items.Length;

    public bool TryGet(int position, out T item)
    {
        item = At(position);
        return true;
    }

    public T At(int position) => S.IsDense ? source.At(position) : items[position];
}

internal readonly struct MappedWithIndex<S, T, R>(Packed<S, T> source, Func<T, int, R> selector) : IStage<R>
    where S : IStage<T>
{
    public int Length => source.Length;

    public bool TryGet(int position, out R item)
    {
        item = At(position);
        return true;
    }

    public R At(int position) => selector(source.At(position), position);
}

internal readonly struct TestedWithIndex<S, T>(Packed<S, T> source, Func<T, int, bool> predicate) : IStage<T>
    where S : IStage<T>
{
    public static bool IsDense => false;
    public static bool IsStored => Packed<S, T>.IsStored;
    public int Length => source.Length;

    public bool TryGet(int position, out T item) => predicate(item = At(position), position);

    public T At(int position) => source.At(position);
}

/// <summary>Some neighbouring items, forwards or, with a <paramref name="step"/> of -1, backwards.</summary>
internal readonly struct Sliced<S, T>(Packed<S, T> source, int first, int step, int count) : IStage<T>
    where S : IStage<T>
{
    public static bool IsStored => Packed<S, T>.IsStored;
    public int Length => count;

    public bool TryGet(int position, out T item)
    {
        item = At(position);
        return true;
    }

    public T At(int position) => source.At(first + step * position);
}

/// <summary>With no <paramref name="selector"/>, the items are the pairs themselves.</summary>
internal readonly struct Paired<S, T, Z, U, R>(Packed<S, T> left, Packed<Z, U> right, Func<T, U, R>? selector)
    : IStage<R> where S : IStage<T> where Z : IStage<U>
{
    public int Length => Math.Min(left.Length, right.Length);

    public bool TryGet(int position, out R item)
    {
        item = At(position);
        return true;
    }

    public R At(int position)
    {
        (T, U) pair = (left.At(position), right.At(position));
        return selector != null ? selector(pair.Item1, pair.Item2) : (R)(object)pair;
    }
}

/// <summary>Like <see cref="Packed{S, T}"/>, but it runs the author's code once for each item, however often that is read.</summary>
internal readonly struct Reread<S, T>(Query<S, T> query) : IStage<T> where S : IStage<T>
{
    readonly S source = query.Stage;
    readonly T[] items = IsInPlace ? null! : Operators.ToArray(query);

    public S Source => source;

    static bool IsInPlace => S.IsDense & S.IsStored;
    public static bool IsStored => true;
    public int Length => IsInPlace ? source.Length : items.Length;

    public bool TryGet(int position, out T item)
    {
        item = At(position);
        return true;
    }

    public T At(int position) => IsInPlace ? source.At(position) : items[position];
}
