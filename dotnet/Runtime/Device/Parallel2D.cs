using System;
using System.Threading.Tasks;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary><see cref="Parallel"/> over a rectangle.</summary>
public static class Parallel2D
{
    /// <summary>
    /// Runs <c>action(j, i)</c> for each <c>j</c> of the first range and <c>i</c> of the second, in any order.
    /// </summary>
    public static void For(int fromJInclusive, int toJExclusive, int fromIInclusive, int toIExclusive, Action<int,
        int> action) =>
        Parallel.For(fromJInclusive, toJExclusive, j =>
        {
            for (int i = fromIInclusive; i < toIExclusive; i++) action(j, i);
        });
}
