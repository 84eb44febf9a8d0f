namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>
/// Stands for an <see cref="IEnumerable{T}"/> among a substitute's parameters. The compiler finds the argument's class, and
/// has <see cref="Sources"/> turn it into a sequence.
/// </summary>
internal readonly struct Items<S, T>(S sequence) where S : struct, ISequence<S, T>
{
    public readonly S Sequence = sequence;

    public bool IsSpan => (S.TraitsOf(Sequence) & Traits.Span) == Traits.Span;

    public Cursor<S, T> GetEnumerator() => Open(Reading.Enumerated);

    /// <summary>For the operators that .NET runs on the span of a list.</summary>
    public Cursor<S, T> AsSpan() => Open(IsSpan ? Reading.InBulk : Reading.Enumerated);

    /// <summary>For those that also do so behind a <c>Select</c> or a <c>Where</c>.</summary>
    public Cursor<S, T> InBulk() => Open((S.TraitsOf(Sequence) & Traits.Bulk) != 0 ? Reading.InBulk : Reading.Enumerated);

    public Cursor<S, T> Open(Reading reading)
    {
        var cursor = new Cursor<S, T>(Sequence);
        cursor.Sequence.Open(reading);
        return cursor;
    }

    public Items<Selected<S, T, R>, R> Select<R>(Func<T, R> selector) => new(new(Sequence, selector));

    public Items<Filtered<S, T>, T> Where(Func<T, bool> predicate) => new(new(Sequence, predicate));

    public IEnumerable<T> AsChain() => new Chain<S, T>(Sequence);
}
