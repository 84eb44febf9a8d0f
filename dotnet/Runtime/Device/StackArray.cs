namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// A zeroed array of the calling thread's own. Like any new array, it is on the stack unless it escapes.
/// </summary>
public readonly struct StackArray<T>(int count) where T : struct
{
    public T[] data { get; } = new T[count];

    public ref T this[int idx] => ref data[idx];
}
