using System.Buffers;
using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>In a kernel, a pool's arrays are new ones, since the stack and the arena already reuse memory.</summary>
[SubstituteFor("System.Buffers.ArrayPool`1")]
internal static class Pools
{
    const int Smallest = 16, LargestPooled = 1 << 30;

    public static ArrayPool<T> get_Shared<T>() => Pool<T>.Instance;

    public static ArrayPool<T> Create<T>() => Pool<T>.Instance;

    public static ArrayPool<T> Create<T>(int maxArrayLength, int maxArraysPerBucket)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(maxArrayLength);
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(maxArraysPerBucket);
        return Pool<T>.Instance;
    }

    /// <summary>The compiler also calls this, and <see cref="Return"/>, for a pool that the host has passed.</summary>
    public static T[] Rent<T>(int minimumLength)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(minimumLength);
        return new T[LengthFor(minimumLength)];
    }

    public static void Return<T>(T[] array, bool clearArray)
    {
        ArgumentNullException.ThrowIfNull(array);
        if (array.Length != LengthFor(array.Length)) throw new ArgumentException("The array is not from this pool.", nameof(array));
        if (clearArray) Array.Clear(array);
    }

    static int LengthFor(int minimum) =>
        minimum is 0 or > LargestPooled ? minimum : Math.Max(Smallest, (int)BitOperations.RoundUpToPowerOf2((uint)minimum));

    sealed class Pool<T> : ArrayPool<T>
    {
        public static readonly Pool<T> Instance = new();

        public override T[] Rent(int minimumLength) => Rent<T>(minimumLength);

        public override void Return(T[] array, bool clearArray) => Return<T>(array, clearArray);
    }
}
