namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The sequences that start a chain, where the source's class is known.

/// <summary>An array, or a part of one.</summary>
internal readonly struct Segment<T>(T[] array, int start, int length) : ISequence<Segment<T>, T>
{
    public static bool IsDense => true;

    public static Traits Traits => Traits.Span;

    public T[] Array => array;

    public int Start => start;

    public int Length => length;

    public void Open(Reading reading) { }

    public bool TryGet(int position, out T item)
    {
        item = Unchecked.At(array, start + position);
        return true;
    }

    public void End() { }

    public void Dispose() { }
}

internal struct ListItems<T>(List<T> list) : ISequence<ListItems<T>, T>
{
    T[] items = null!;
    int count, version;
    Reading reading;

    public static bool IsDense => true;

    public static Traits Traits => Traits.Span;

    public readonly int Length => reading == Reading.ByIndex ? list.Count : count;

    public void Open(Reading reading) =>
        (this.reading, items, count, version) = (reading, Unchecked.ItemsOf(list), list.Count, Unchecked.VersionOf(list));

    public readonly bool TryGet(int position, out T item)
    {
        End();
        item = reading == Reading.ByIndex ? list[position] : Unchecked.At(items, position);
        return true;
    }

    public readonly void End()
    {
        if (reading == Reading.Enumerated && Unchecked.VersionOf(list) != version)
            throw new InvalidOperationException("Collection was modified; enumeration operation may not execute.");
    }

    public readonly void Dispose() { }
}

/// <summary>.NET has no shortcut for a string, so a <c>Select</c> over one runs on the characters that are skipped.</summary>
internal readonly struct Characters(string text) : ISequence<Characters, char>
{
    public static bool IsDense => true;

    public static Traits Traits => Traits.OpensQuietly | Traits.Constant;

    public int Length => text.Length;

    public void Open(Reading reading) { }

    public bool TryGet(int position, out char item)
    {
        item = text[position];
        return true;
    }

    public void End() { }

    public void Dispose() { }
}

internal readonly struct Integers(int first, int count) : ISequence<Integers, int>
{
    public static bool IsDense => true;

    public static Traits Traits => Traits.AnyList | Traits.Constant;

    public int Length => count;

    public void Open(Reading reading) { }

    public bool TryGet(int position, out int item)
    {
        item = first + position;
        return true;
    }

    public void End() { }

    public void Dispose() { }
}

internal readonly struct Repeated<T>(T value, int count) : ISequence<Repeated<T>, T>
{
    public static bool IsDense => true;

    public static Traits Traits => Traits.AnyList | Traits.Constant;

    public int Length => count;

    public void Open(Reading reading) { }

    public bool TryGet(int position, out T item)
    {
        item = value;
        return true;
    }

    public void End() { }

    public void Dispose() { }
}
