using System.Numerics;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>
/// Loops whose thread-local value is an array of floats, to which the body only adds. Atomic additions would round differently
/// on each run. So each task has bins of its own, and a fixed tree adds them up for one call of the finaliser.
/// </summary>
internal static class Bins
{
    const int FanIn = 32;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static bool TryRun<TIndex, TLocal>(TIndex from, TIndex to, Work<TIndex, TLocal> work) where TIndex : IBinaryInteger<TIndex>
    {
        // After an exception, the finaliser must still get what has been added.
        if (LoopIntrinsics.IsUnderHandler) return false;
        if (typeof(TLocal) != typeof(float[]) && typeof(TLocal) != typeof(double[]) || !LoopIntrinsics.OnlyAddsToBins) return false;
        if (typeof(TLocal) == typeof(float[])) Run(from, to, Unsafe.As<Work<TIndex, TLocal>, Work<TIndex, float[]>>(ref work));
        else Run(from, to, Unsafe.As<Work<TIndex, TLocal>, Work<TIndex, double[]>>(ref work));
        return true;
    }

    static void Run<TIndex, T>(TIndex from, TIndex to, in Work<TIndex, T[]> work) where TIndex : IBinaryInteger<TIndex> where T : INumber<T>
    {
        T[] total = work.Init!();
        int bins = total.Length, tasks = Tasks.WithRoomFor(total, (int)Math.Min(Tasks.OnGpu, Tasks.Count(from, to)));
        var locals = new T[tasks][];
        Tasks.Start(from, to, tasks, () => new T[bins], work.Body, work.FirstIndex, false, null, true, false, locals);
        for (int apart = 1; apart < tasks; apart *= FanIn) AddUp(locals, tasks, bins, apart);
        LoopIntrinsics.For(0, bins, bin => total[bin] += locals[0][bin]);
        work.Finally!(total);
    }

    /// <summary>Of the tasks that are so far <paramref name="apart"/>, the first in each group gets the group's sums.</summary>
    static void AddUp<T>(T[][] locals, int tasks, int bins, int apart) where T : INumber<T> =>
        LoopIntrinsics.For(0, ((tasks - 1) / (apart * FanIn) + 1) * bins, item =>
        {
            int first = item / bins * apart * FanIn, bin = item % bins, end = Math.Min(tasks, first + apart * FanIn);
            T sum = locals[first][bin];
            for (int task = first + apart; task < end; task += apart) sum += locals[task][bin];
            locals[first][bin] = sum;
        });
}
