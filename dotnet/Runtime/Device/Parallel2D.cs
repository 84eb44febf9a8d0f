using System;
using System.Threading.Tasks;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary><see cref="Parallel"/> over a rectangle.</summary>
public static class Parallel2D
{
    /// <summary>
    /// Runs <c>action(i, j)</c> for each <c>j</c> of the first range and <c>i</c> of the second, in any order: rows, then
    /// columns, for a body that takes <c>(x, y)</c>.
    /// </summary>
    public static void For(int fromJInclusive, int toJExclusive, int fromIInclusive, int toIExclusive, Action<int,
        int> action)
    {
        if (GpuThread.Current != null) SharedLoops.ForRectangle(fromJInclusive, toJExclusive, fromIInclusive, toIExclusive, action);
        else
            Parallel.For(fromJInclusive, toJExclusive, j =>
            {
                for (int i = fromIInclusive; i < toIExclusive; i++) action(i, j);
            });
    }
}
