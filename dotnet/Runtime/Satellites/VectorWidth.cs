using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The width of <see cref="Vector{T}"/> depends on the processor, but a kernel is compiled for one.</summary>
internal static class VectorWidth
{
    public static bool Decides(Type type) => type.IsGenericType && type.GetGenericTypeDefinition() == typeof(Vector<>);

    public static void Require(int compiledBits, Satellite satellite)
    {
        int bits = 8 * Vector<byte>.Count;
        if (bits != compiledBits)
            throw new InvalidOperationException(
                $"The widths of Vector<T> differ: it has {bits} bits in this process, and {compiledBits} in the kernels of" +
                $" '{satellite.Path}'. Build them with --vector-bits {bits}, which goes in <HybridizerFlags>, or set" +
                $" DOTNET_MaxVectorTBitWidth={compiledBits} if this processor has such vectors.");
    }
}
