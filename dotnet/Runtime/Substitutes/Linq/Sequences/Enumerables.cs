using System.Collections;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

// The sequences that start a chain from an interface.

/// <summary>An iterator, or any other object that has only its enumerator to offer.</summary>
internal struct Iterated<T>(IEnumerable<T> source) : ISequence<Iterated<T>, T>
{
    IEnumerator<T> enumerator = null!;

    public static Traits Traits => Traits.OpensQuietly;

    public void Open(Reading reading) => enumerator = source.GetEnumerator();

    public readonly bool TryGet(int position, out T item)
    {
        if (!enumerator.MoveNext()) return Plainly.None(out item);
        item = enumerator.Current;
        return true;
    }

    public readonly void Dispose() => enumerator.Dispose();
}

/// <summary>An object whose class is asked at run time. An array or a list then still needs no enumerator.</summary>
internal struct Unknown<T>(IEnumerable<T> source) : ISequence<Unknown<T>, T>
{
    enum Way { Array, List, Indexer, Enumerator }

    public readonly IEnumerable<T> Source = source;
    Way way;
    T[] array = null!;
    Cursor<ListItems<T>, T> list;
    IEnumerator<T> enumerator = null!;
    int next;

    public static Traits Traits => Traits.OpensQuietly;

    public void Open(Reading reading)
    {
        if (Source is T[] items) (way, array) = (Way.Array, items);
        else if (Unchecked.AreListsAlike<T>() && Source is List<T> known) (way, list) = (Way.List, Sources.From(known).Open(reading));
        else if (reading == Reading.ByIndex && Source is IList<T>) way = Way.Indexer;
        else (way, enumerator) = (Way.Enumerator, Source is Chain<T> chain ? chain.Enumerate(reading) : Source.GetEnumerator());
    }

    public bool TryGet(int position, out T item)
    {
        if (way == Way.Array && next < array.Length) item = Unchecked.At(array, next++);
        else if (way == Way.List && list.MoveNext()) item = list.Current;
        else if (way == Way.Indexer && next < ((IList<T>)Source).Count) item = ((IList<T>)Source)[next++];
        else if (way == Way.Enumerator && enumerator.MoveNext()) item = enumerator.Current;
        else return Plainly.None(out item);
        return true;
    }

    public readonly void Dispose()
    {
        if (way == Way.Enumerator) enumerator.Dispose();
    }

    public static Traits TraitsOf(Unknown<T> self) => self.Source switch
    {
        T[] or List<T> => Traits.Span,
        IList<T> => Traits.AnyList,
        Chain<T> chain => chain.Traits,
        _ => Traits,
    };

    public static bool TrySkip(ref Unknown<T> self, int count)
    {
        if (self.way == Way.List) return self.list.TrySkip(count);
        if (self.way == Way.Enumerator) return self.enumerator is ChainEnumerator<T> own && own.TrySkip(count);
        self.next += Math.Min(count, int.MaxValue - self.next);
        return true;
    }

    public static int KnownCount(Unknown<T> self) => self.Source switch
    {
        ICollection<T> collection => collection.Count,
        Chain<T> chain => chain.KnownCount(),
        ICollection and IReadOnlyCollection<T> collection => collection.Count,
        _ => -1,
    };

    public static int Count(Unknown<T> self) =>
        self.Source is Chain<T> chain ? chain.CountItems() : KnownCount(self) is >= 0 and int count ? count : Plainly.Count<Iterated<T>, T>(new(self.Source));

    public static bool Contains(Unknown<T> self, T value) => self.Source switch
    {
        ICollection<T> collection => collection.Contains(value),
        Chain<T> chain => chain.ContainsItem(value),
        _ => Plainly.Contains<Iterated<T>, T>(new(self.Source), value, null),
    };

    public static bool TryGetAt(Unknown<T> self, int index, out T item) => self.Source switch
    {
        IList<T> list => TryIndex(list, index, out item),
        Chain<T> chain => chain.TryGetAt(index, out item),
        _ => Plainly.TryGetAt(new Iterated<T>(self.Source), index, out item),
    };

    public static bool TryGetFirst(Unknown<T> self, out T item) =>
        self.Source is Chain<T> chain ? chain.TryGetFirst(out item) : TryGetAt(self, 0, out item);

    public static bool TryGetLast(Unknown<T> self, out T item) => self.Source switch
    {
        IList<T> list => TryIndex(list, list.Count - 1, out item),
        Chain<T> chain => chain.TryGetLast(out item),
        _ => Plainly.TryGetLast(new Iterated<T>(self.Source), out item),
    };

    static bool TryIndex(IList<T> list, int index, out T item)
    {
        if ((uint)index >= (uint)list.Count) return Plainly.None(out item);
        item = list[index];
        return true;
    }
}
