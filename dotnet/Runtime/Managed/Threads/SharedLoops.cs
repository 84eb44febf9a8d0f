namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Parallel loops. In a kernel that runs once for each thread, each takes its share of the iterations, with no barrier at the
/// end. The public methods take the place of those of <see cref="Parallel"/> that have their signatures.
/// </summary>
internal static class SharedLoops
{
    static readonly ParallelLoopResult Completed = Parallel.For(0, 0, _ => { });

    public static ParallelLoopResult For(int fromInclusive, int toExclusive, Action<int> body) => GpuThread.Current == null
        ? Parallel.For(fromInclusive, toExclusive, new() { MaxDegreeOfParallelism = GpuGrid.MostWorkers }, body)
        : For((long)fromInclusive, toExclusive, i => body((int)i));

    public static ParallelLoopResult For(long fromInclusive, long toExclusive, Action<long> body)
    {
        if (GpuThread.Current is not { } thread)
            return Parallel.For(fromInclusive, toExclusive, new() { MaxDegreeOfParallelism = GpuGrid.MostWorkers }, body);
        bool isNested = thread.IsInLoop;
        var (first, step) = isNested ? (0, 1) : (thread.RankInGrid, thread.Block.Grid.ThreadCount);
        thread.IsInLoop = true;
        try
        {
            for (Int128 i = (Int128)fromInclusive + first; i < toExclusive; i += step) body((long)i);
        }
        finally
        {
            thread.IsInLoop = isNested;
        }
        return Completed;
    }

    public static ParallelLoopResult ForEach<T>(IEnumerable<T> source, Action<T> body)
    {
        IList<T> items = source as IList<T> ?? [.. source];
        return For(0, items.Count, i => body(items[i]));
    }

    internal static void ForRectangle(int top, int bottom, int left, int right, Action<int, int> body)
    {
        long rows = Math.Max((long)bottom - top, 0), columns = Math.Max((long)right - left, 0);
        For(0, rows * columns, i => body((int)(left + i % columns), (int)(top + i / columns)));
    }
}
