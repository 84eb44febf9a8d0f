using System.Collections;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>The compiler calls these to make the <see cref="Items{S, T}"/> that a substitute takes.</summary>
internal static class Sources
{
    // The first `From` that takes the argument's class, or a base of it, is chosen.
    public static Items<Segment<T>, T> From<T>(T[] array) => new(new(array, 0, array.Length));

    public static Items<Segment<T>, T> From<T>(ArraySegment<T> segment) =>
        new(new(segment.Array ?? throw new InvalidOperationException("The underlying array is null."), segment.Offset, segment.Count));

    public static Items<ListItems<T>, T> From<T>(List<T> list) => new(new(list));

    public static Items<Characters, char> From(string text) => new(new(text));

    public static Items<S, T> From<S, T>(ChainOf<S, T> chain) where S : struct, ISequence<S, T> => new(chain.Sequence);

    /// <summary>For an object that is known to be no collection, such as an iterator.</summary>
    public static Items<Iterated<T>, T> Iterate<T>(IEnumerable<T> source) => new(new(source));

    /// <summary>For any other.</summary>
    public static Items<Unknown<T>, T> Inspect<T>(IEnumerable<T> source) => new(new(source));

    /// <summary>For the source of a <c>Cast</c> or an <c>OfType</c> whose items have no known type.</summary>
    public static Items<Iterated<object?>, object?> Untyped(IEnumerable source) => Iterate(Objects(source));

    public static IEnumerator<T> Enumerate<T>(T[] array) => new ArrayEnumerator<T>(array);

    static IEnumerable<object?> Objects(IEnumerable source)
    {
        foreach (object? item in source) yield return item;
    }
}
