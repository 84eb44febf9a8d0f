namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>One enumeration of a sequence, indexed or not. Over an indexed one, a <c>foreach</c> becomes a counted loop.</summary>
internal struct Cursor<S, T>(S sequence) : IDisposable where S : struct, ISequence<S, T>
{
    public S Sequence = sequence;
    int position;
    T current = default!;

    public readonly T Current => current;

    public readonly Cursor<S, T> GetEnumerator() => this;

    public bool MoveNext()
    {
        if (!S.IsIndexed) return Sequence.TryGet(0, out current);
        while (position < Sequence.Length)
            if (Sequence.TryGet(position++, out current)) return true;
        Sequence.End();
        return false;
    }

    /// <summary>Passes over as many of these items as there are, if that is quicker than reading them.</summary>
    public bool TrySkip(int count)
    {
        if (!S.IsDense) return !S.IsIndexed && S.TrySkip(ref Sequence, count);
        count = Math.Min(count, Sequence.Length - position);
        S.Skip(Sequence, position, count);
        position += count;
        return true;
    }

    /// <summary>
    /// Takes the first item before a loop over the rest, if that costs nothing. Otherwise the loop must tell which is first: a second
    /// call of an iterator's <c>MoveNext</c> would enter its loops in the middle.
    /// </summary>
    public bool TryPeel() => S.IsDense && MoveNext();

    public void Dispose() => Sequence.Dispose();
}
