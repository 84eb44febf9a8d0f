using System.Collections;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>For a <c>foreach</c> over an interface that turns out to be an array. Unlike .NET's enumerator, this gives a counted loop.</summary>
internal sealed class ArrayEnumerator<T>(T[] array) : IEnumerator<T>
{
    Cursor<Segment<T>, T> cursor = Sources.From(array).GetEnumerator();

    public T Current => cursor.Current;

    object? IEnumerator.Current => Current;

    public bool MoveNext() => cursor.MoveNext();

    public void Reset() => cursor = Sources.From(array).GetEnumerator();

    public void Dispose() { }
}
