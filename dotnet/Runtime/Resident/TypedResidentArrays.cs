namespace Hybridizer.Runtime.CUDAImports;

// The compiler implements the indexers, Count and Length of these four classes by name, so each declares its own.

/// <summary>A resident array of floats.</summary>
public class FloatResidentArray(long count) : ResidentArray<float>(count)
{
    public long Count => Elements;
    public int Length => Elements;
    public float this[int index] { get => Read(index); set => Write(index, value); }
    public float this[long index] { get => Read(index); set => Write(index, value); }
}

/// <summary>A resident array of ints.</summary>
public class IntResidentArray(long count) : ResidentArray<int>(count)
{
    public long Count => Elements;
    public int Length => Elements;
    public int this[int index] { get => Read(index); set => Write(index, value); }
    public int this[long index] { get => Read(index); set => Write(index, value); }
}

/// <summary>A resident array of doubles.</summary>
public class DoubleResidentArray(long count) : ResidentArray<double>(count)
{
    public long Count => Elements;
    public int Length => Elements;
    public double this[int index] { get => Read(index); set => Write(index, value); }
    public double this[long index] { get => Read(index); set => Write(index, value); }
}

/// <summary>A resident array of any struct that holds no reference.</summary>
public class ResidentArrayGeneric<T>(long count) : ResidentArray<T>(count) where T : struct
{
    public long Count => Elements;
    public int Length => Elements;
    public T this[int index] { get => Read(index); set => Write(index, value); }
    public T this[long index] { get => Read(index); set => Write(index, value); }
}
