namespace Hybridizer.Runtime.CUDAImports;

/// <summary>The extent of a grid or of a block.</summary>
public struct dim3(int x, int y = 1, int z = 1)
{
    public int x = x, y = y, z = z;

    /// <summary>An extent along x alone.</summary>
    public static implicit operator dim3(int x) => new(x);

    public override readonly string ToString() => $"({x}, {y}, {z})";
}
