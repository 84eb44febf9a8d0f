namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>Groups in the order of their first elements. All the elements are in one array, a group after another.</summary>
internal readonly struct Groups<K, E> : ISequence<Groups<K, E>, IGrouping<K, E>>
{
    readonly KeyTable<K> keys;
    readonly E[] elements;

    /// <summary>Where each group starts, and where the last ends.</summary>
    readonly int[] starts;

    Groups(KeyTable<K> keys, E[] elements, int[] starts) => (this.keys, this.elements, this.starts) = (keys, elements, starts);

    public static bool IsDense => true;

    public static Traits Traits => Traits.OpensQuietly;

    public int Length => keys.Count;

    public static Groups<K, E> Of<S, T>(Items<S, T> source, Func<T, K> keyOf, Func<T, E> elementOf, IEqualityComparer<K>? comparer, bool dropsNull = false)
        where S : struct, ISequence<S, T>
    {
        var keys = new KeyTable<K>(comparer);
        var members = new Buffer<(int Group, E Element)>(int.MaxValue);
        foreach (T item in source)
        {
            K key = keyOf(item);
            if (dropsNull && key is null) continue;
            keys.Add(key, out int group);
            members.Add((group, elementOf(item)));
        }
        // A counting sort. Each start is first its group's end, and comes down as the members are placed from the last.
        var starts = new int[keys.Count + 1];
        var elements = new E[members.Count];
        for (int i = 0; i < elements.Length; i++) starts[members[i].Group]++;
        for (int group = 1; group < starts.Length; group++) starts[group] += starts[group - 1];
        for (int i = elements.Length - 1; i >= 0; i--) elements[--starts[members[i].Group]] = members[i].Element;
        return new(keys, elements, starts);
    }

    public bool Contains(K key) => keys.Find(key) >= 0;

    public K KeyAt(int group) => keys[group];

    /// <summary>None for the group -1.</summary>
    public Segment<E> ElementsAt(int group)
    {
        int start = starts[Math.Max(group, 0)];
        return new(elements, start, starts[group + 1] - start);
    }

    /// <summary>None for a key that has no group.</summary>
    public Items<Segment<E>, E> ElementsOf(K key) => new(ElementsAt(keys.Find(key)));

    public void Open(Reading reading) { }

    public bool TryGet(int position, out IGrouping<K, E> item)
    {
        item = new Grouping<K, E>(KeyAt(position), ElementsAt(position));
        return true;
    }

    public void End() { }

    public void Dispose() { }

    public static void Skip(Groups<K, E> self, int position, int count) { }

    public static int KnownCount(Groups<K, E> self) => self.Length;

    public static int Count(Groups<K, E> self) => self.Length;
}

internal struct Grouped<S, T, K, E, R>(S source, Func<T, K> keyOf, Func<T, E> elementOf, Func<K, IEnumerable<E>, R> resultOf, IEqualityComparer<K>? comparer)
    : ISequence<Grouped<S, T, K, E, R>, R> where S : struct, ISequence<S, T>
{
    Groups<K, E> groups;

    public static bool IsDense => true;

    public static Traits Traits => Traits.Defers;

    public readonly int Length => groups.Length;

    public void Open(Reading reading) => groups = Groups<K, E>.Of(new Items<S, T>(source), keyOf, elementOf, comparer);

    public readonly bool TryGet(int position, out R item)
    {
        K key = groups.KeyAt(position);
        item = resultOf(key, new Grouping<K, E>(key, groups.ElementsAt(position)));
        return true;
    }

    public readonly void End() { }

    public readonly void Dispose() { }

    public static int Count(Grouped<S, T, K, E, R> self)
    {
        self.Open(Reading.Enumerated);
        return self.Length;
    }
}

internal sealed class Grouping<K, E>(K key, Segment<E> elements) : ChainOf<Segment<E>, E>(elements), IGrouping<K, E>
{
    public K Key => key;
}

internal sealed class GroupLookup<K, E>(Groups<K, E> groups) : ChainOf<Groups<K, E>, IGrouping<K, E>>(groups), ILookup<K, E>
{
    public int Count => Sequence.Length;

    public IEnumerable<E> this[K key] => new Grouping<K, E>(key, Sequence.ElementsOf(key).Sequence);

    public bool Contains(K key) => Sequence.Contains(key);
}
