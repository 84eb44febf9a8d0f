namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>
/// A link of a LINQ chain. It holds the links before it by value, so a chain's shape is a type, and a copy is a fresh enumeration.
/// </summary>
/// <remarks>
/// The static members that take a sequence are .NET's shortcuts, which decide what lambdas run. They are static because a default
/// instance member would box a struct. Each takes a sequence that is not open.
/// </remarks>
internal interface ISequence<S, T> : IDisposable where S : struct, ISequence<S, T>
{
    /// <summary>Once open, it has <see cref="Length"/> positions, and <see cref="TryGet"/> reads any of them by itself.</summary>
    static virtual bool IsIndexed => S.IsDense;

    /// <summary>It is indexed, and has an item at each position.</summary>
    static virtual bool IsDense => false;

    /// <summary>Those that follow from its type.</summary>
    static virtual Traits Traits => Traits.None;

    int Length => throw new NotSupportedException();

    void Open(Reading reading);

    /// <summary>Gives the item at a position, unless it is filtered out. If not indexed, gives the next item, unless at the end.</summary>
    bool TryGet(int position, out T item);

    /// <summary>Tells an indexed sequence that it has been asked for an item past its last.</summary>
    void End() => throw new NotSupportedException();

    /// <summary>Also those that only show at run time.</summary>
    static virtual Traits TraitsOf(S self) => S.Traits;

    /// <summary>Passes over some items of an open, dense sequence.</summary>
    static virtual void Skip(S self, int position, int count) => Plainly.Skip<S, T>(self, position, count);

    /// <summary>Passes over some items of an open sequence that is not indexed, if it can do so without reading them.</summary>
    static virtual bool TrySkip(ref S self, int count) => false;

    /// <summary>The number of items if .NET knows it without enumerating, and otherwise -1.</summary>
    static virtual int KnownCount(S self)
    {
        if ((S.Traits & Traits.RandomAccess) == 0) return -1;
        self.Open(Reading.ByIndex);
        return self.Length;
    }

    static virtual int Count(S self) => (S.Traits & Traits.List) != 0 ? S.KnownCount(self) : Plainly.Count<S, T>(self);

    static virtual bool Contains(S self, T value) => Plainly.Contains<S, T>(self, value, null);

    /// <summary>The index is not negative.</summary>
    static virtual bool TryGetAt(S self, int index, out T item) => Plainly.TryGetAt(self, index, out item);

    static virtual bool TryGetFirst(S self, out T item) => S.TryGetAt(self, 0, out item);

    static virtual bool TryGetLast(S self, out T item) => Plainly.TryGetLast(self, out item);

    static virtual bool TryFindLast(S self, Func<T, bool> predicate, out T item)
    {
        var matches = new Filtered<S, T>(self, predicate);
        return (S.TraitsOf(self) & Traits.List) != 0 ? matches.TryGetLastOfList(out item) : Plainly.TryGetLast(matches, out item);
    }

    /// <summary><c>Skip</c> and <c>Take</c>.</summary>
    static virtual IEnumerable<T> Slice(S self, Bounds bounds) => new Chain<Window<S, T>, T>(new(self, bounds));
}

/// <summary>How .NET reads a <see cref="List{T}"/>, which shows if the list changes meanwhile.</summary>
internal enum Reading
{
    /// <summary>A change is an error.</summary>
    Enumerated,

    /// <summary>As the span that it had at the start.</summary>
    InBulk,

    /// <summary>By its indexer, up to its current count.</summary>
    ByIndex,
}

/// <summary>What decides the shortcuts that later links take.</summary>
[Flags]
internal enum Traits
{
    None = 0,

    /// <summary>Opening it runs none of the author's lambdas, so it may be opened early, or needlessly.</summary>
    OpensQuietly = 1,

    /// <summary>A <c>Select</c> over it leaves <c>Skip</c>, <c>Take</c> and its count to it, and so runs on no skipped item.</summary>
    Defers = 2,

    /// <summary>It is dense and knows its count, and skipping in it runs nothing.</summary>
    RandomAccess = 4,

    /// <summary>.NET has an <see cref="IList{T}"/> here, so reading it runs no lambda.</summary>
    List = 8,

    /// <summary>It starts from an array or a list, which .NET's own operators read <see cref="Reading.InBulk"/>.</summary>
    Bulk = 16,

    /// <summary>A <c>Where</c> over it looks for its last item from the end.</summary>
    Backwards = 32,

    /// <summary>Its items can never change.</summary>
    Constant = 64,

    AnyList = OpensQuietly | Defers | RandomAccess | List,

    /// <summary>An array or a <see cref="List{T}"/>.</summary>
    Span = AnyList | Bulk | Backwards,
}
