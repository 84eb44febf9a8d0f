using System.Collections;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>A sequence as an object. These members serve code that does not know which sequence it is.</summary>
internal abstract class Chain<T> : IEnumerable<T>
{
    public abstract Traits Traits { get; }

    public abstract ChainEnumerator<T> Enumerate(Reading reading);

    public abstract int KnownCount();

    public abstract int CountItems();

    public abstract bool ContainsItem(T value);

    public abstract bool TryGetAt(int index, out T item);

    public abstract bool TryGetFirst(out T item);

    public abstract bool TryGetLast(out T item);

    public IEnumerator<T> GetEnumerator() => Enumerate(Reading.Enumerated);

    IEnumerator IEnumerable.GetEnumerator() => Enumerate(Reading.Enumerated);
}

internal abstract class ChainOf<S, T>(S sequence) : Chain<T> where S : struct, ISequence<S, T>
{
    public readonly S Sequence = sequence;

    public override Traits Traits => S.TraitsOf(Sequence);

    public override ChainEnumerator<T> Enumerate(Reading reading) => new ChainEnumerator<S, T>(Sequence, reading);

    public override int KnownCount() => S.KnownCount(Sequence);

    public override int CountItems() => S.Count(Sequence);

    public override bool ContainsItem(T value) => S.Contains(Sequence, value);

    public override bool TryGetAt(int index, out T item) => S.TryGetAt(Sequence, index, out item);

    public override bool TryGetFirst(out T item) => S.TryGetFirst(Sequence, out item);

    public override bool TryGetLast(out T item) => S.TryGetLast(Sequence, out item);
}

internal sealed class Chain<S, T>(S sequence) : ChainOf<S, T>(sequence) where S : struct, ISequence<S, T>;

internal abstract class ChainEnumerator<T> : IEnumerator<T>
{
    public abstract T Current { get; }

    object? IEnumerator.Current => Current;

    public abstract bool MoveNext();

    /// <summary>See <see cref="Cursor{S, T}.TrySkip"/>.</summary>
    public abstract bool TrySkip(int count);

    public abstract void Dispose();

    public void Reset() => throw new NotSupportedException();
}

/// <summary>As in .NET, nothing happens until the first item is asked for.</summary>
internal sealed class ChainEnumerator<S, T>(S sequence, Reading reading) : ChainEnumerator<T> where S : struct, ISequence<S, T>
{
    enum State { New, Open, Closed }

    Cursor<S, T> cursor = new(sequence);
    State state;

    public override T Current => cursor.Current;

    public override bool MoveNext()
    {
        if (state == State.Closed) return false;
        Start();
        if (cursor.MoveNext()) return true;
        Dispose();
        return false;
    }

    public override bool TrySkip(int count)
    {
        Start();
        return cursor.TrySkip(count);
    }

    public override void Dispose()
    {
        if (state == State.Open) cursor.Dispose();
        state = State.Closed;
    }

    void Start()
    {
        if (state == State.New) cursor.Sequence.Open(reading);
        state = State.Open;
    }
}
