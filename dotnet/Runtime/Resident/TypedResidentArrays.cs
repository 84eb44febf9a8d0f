using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports;

// The compiler implements the indexers, Count and Length of these four classes by name, so each declares its own.
// The priority keeps `new(default)` an empty array, and not an ambiguous call.

/// <summary>A resident array of floats.</summary>
public class FloatResidentArray : ResidentArray<float>
{
    /// <summary>Makes an array of zeros.</summary>
    public FloatResidentArray(long count) : base(count) { }

    /// <summary>Makes an array with a copy of the items.</summary>
    [OverloadResolutionPriority(-1)]
    public FloatResidentArray(ReadOnlySpan<float> items) : base(items) { }

    FloatResidentArray(FloatResidentArray sliced, int start, int length) : base(sliced, start, length) { }

    public long Count => Elements;
    public int Length => Elements;
    public float this[int index] { get => Read(index); set => Write(index, value); }
    public float this[long index] { get => Read(index); set => Write(index, value); }

    public override FloatResidentArray Slice(int start, int length) => new(this, start, length);
}

/// <summary>A resident array of ints.</summary>
public class IntResidentArray : ResidentArray<int>
{
    /// <summary>Makes an array of zeros.</summary>
    public IntResidentArray(long count) : base(count) { }

    /// <summary>Makes an array with a copy of the items.</summary>
    [OverloadResolutionPriority(-1)]
    public IntResidentArray(ReadOnlySpan<int> items) : base(items) { }

    IntResidentArray(IntResidentArray sliced, int start, int length) : base(sliced, start, length) { }

    public long Count => Elements;
    public int Length => Elements;
    public int this[int index] { get => Read(index); set => Write(index, value); }
    public int this[long index] { get => Read(index); set => Write(index, value); }

    public override IntResidentArray Slice(int start, int length) => new(this, start, length);
}

/// <summary>A resident array of doubles.</summary>
public class DoubleResidentArray : ResidentArray<double>
{
    /// <summary>Makes an array of zeros.</summary>
    public DoubleResidentArray(long count) : base(count) { }

    /// <summary>Makes an array with a copy of the items.</summary>
    [OverloadResolutionPriority(-1)]
    public DoubleResidentArray(ReadOnlySpan<double> items) : base(items) { }

    DoubleResidentArray(DoubleResidentArray sliced, int start, int length) : base(sliced, start, length) { }

    public long Count => Elements;
    public int Length => Elements;
    public double this[int index] { get => Read(index); set => Write(index, value); }
    public double this[long index] { get => Read(index); set => Write(index, value); }

    public override DoubleResidentArray Slice(int start, int length) => new(this, start, length);
}

/// <summary>A resident array of any struct that holds no reference.</summary>
public class ResidentArrayGeneric<T> : ResidentArray<T> where T : struct
{
    /// <summary>Makes an array of zeros.</summary>
    public ResidentArrayGeneric(long count) : base(count) { }

    /// <summary>Makes an array with a copy of the items.</summary>
    [OverloadResolutionPriority(-1)]
    public ResidentArrayGeneric(ReadOnlySpan<T> items) : base(items) { }

    ResidentArrayGeneric(ResidentArrayGeneric<T> sliced, int start, int length) : base(sliced, start, length) { }

    public long Count => Elements;
    public int Length => Elements;
    public T this[int index] { get => Read(index); set => Write(index, value); }
    public T this[long index] { get => Read(index); set => Write(index, value); }

    public override ResidentArrayGeneric<T> Slice(int start, int length) => new(this, start, length);
}
