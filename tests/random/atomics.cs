// What random kernels with atomics share: the graph that they walk, and the helpers that hand on references.
using System;
using System.Linq;
using System.Runtime.CompilerServices;

public struct Cell<T> { public byte Before; public T Value; }

public class Vertex<T>
{
    public Vertex<T> Left, Right;
    public T Value = default!;
    public Cell<T> Cell;
    public T[] Values;

    public Vertex(T[] values) => (Left, Right, Values) = (this, this, values);

    public virtual ref T Slot(int key) => ref (key & 1) == 0 ? ref Value : ref Values[key >> 1 & 3];
}

public sealed class Hub<T>(T[] values) : Vertex<T>(values)
{
    public T Extra = default!;

    public override ref T Slot(int key) => ref (key & 2) == 0 ? ref Extra : ref Cell.Value;
}

public readonly ref struct Handle<T>(ref T target)
{
    public readonly ref T Target = ref target;
}

public partial class Kernels
{
    static ref T Either<T>(bool first, ref T a, ref T b) => ref first ? ref a : ref b;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ref T EitherOutOfLine<T>(bool first, ref T a, ref T b) => ref first ? ref a : ref b;

    static Vertex<T> Walk<T>(Vertex<T> from, int path)
    {
        for (path &= 31; path > 1; path >>= 1) from = (path & 1) == 0 ? from.Left : from.Right;
        return from;
    }

    static ref T Descend<T>(Vertex<T> from, int depth) => ref depth == 0 ? ref from.Value : ref Descend(from.Right, depth - 1);

    /// <summary>The arguments that every such kernel takes. The graph has cycles, and many of the arrays are the same one.</summary>
    static object[] GraphArguments<T>(int seed, int count, Func<int, T> number, Func<T[], Vertex<T>> hub)
    {
        var random = new Random(seed);
        T[][] arrays = [.. Enumerable.Range(0, 6).Select(_ => Enumerable.Range(0, 8).Select(_ => number(random.Next(50))).ToArray())];
        T[] AnyArray() => arrays[random.Next(arrays.Length)];
        Vertex<T>[] vertices = [.. Enumerable.Range(0, 8).Select(_ => random.Next(3) == 0 ? hub(AnyArray()) : new Vertex<T>(AnyArray()))];
        foreach (Vertex<T> vertex in vertices)
            (vertex.Left, vertex.Right, vertex.Value) = (vertices[random.Next(8)], vertices[random.Next(8)], number(random.Next(50)));
        int[] keys = [.. Enumerable.Range(0, count).Select(_ => random.Next())];
        T[][] rows = [AnyArray(), AnyArray(), AnyArray(), AnyArray()];
        return [keys, new long[count + 1], new Cell<T>[count], AnyArray(), AnyArray(), rows, new T[2, 4], new Cell<T>[4], vertices[0], vertices];
    }
}
