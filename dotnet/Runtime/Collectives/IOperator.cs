namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// A struct that tells <see cref="ArrayCollectives"/> how to combine two items. Its fields are sent with each call.
/// </summary>
public interface IOperator<T>
{
    /// <summary>Must be associative. It cannot throw, print, allocate or use a static field that can change.</summary>
    T Apply(T a, T b);
}
