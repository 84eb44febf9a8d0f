using static Hybridizer.Runtime.CUDAImports.CUDAIntrinsics;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// <see cref="Collectives"/> as .NET code. Values are combined in the order of builtins/common/collectives.h, so floats round
/// as on a GPU. A warp is treated as a block of one warp.
/// </summary>
internal static class ThreadCollectives
{
    /// <param name="Warps">Each warp's running totals.</param>
    /// <param name="Totals">The running totals of whole warps.</param>
    sealed record Scanned<T>(T[][] Warps, T[] Totals);

    public static T Reduce<T>(Rendezvous group, T value, Func<T, T, T> op)
    {
        var (met, _) = Meet(group, value);
        return (T)(met.Result ??= Tree([.. Values<T>(met, met.Offers.Length).Chunk(warpSize).Select(warp => Tree(warp, op))], op)!);
    }

    public static T InclusiveScan<T>(Rendezvous group, T value, Func<T, T, T> op)
    {
        var ((warps, totals), warp, lane) = Scan(group, value, op);
        return warp == 0 ? warps[0][lane] : op(totals[warp - 1], warps[warp][lane]);
    }

    public static T ExclusiveScan<T>(Rendezvous group, T value, T initial, Func<T, T, T> op)
    {
        var ((warps, totals), warp, lane) = Scan(group, value, op);
        if (warp > 0) initial = op(initial, totals[warp - 1]);
        return lane == 0 ? initial : op(initial, warps[warp][lane - 1]);
    }

    static (Meeting Met, int Rank) Meet(Rendezvous group, object? value) => group == Rendezvous.Block
        ? (Synchronization.MeetBlock(value), GpuThread.Current?.Rank ?? 0)
        : (Synchronization.MeetWarp(FullMask, value), Synchronization.Lane);

    // The last threads may have ended, since no scan needs their values.
    static (Scanned<T> Scanned, int Warp, int Lane) Scan<T>(Rendezvous group, T value, Func<T, T, T> op)
    {
        var (met, rank) = Meet(group, value);
        if (met.Result is not Scanned<T> scanned)
        {
            T[] values = Values<T>(met, Array.FindLastIndex(met.Offers, offer => offer != null) + 1);
            T[][] warps = [.. values.Chunk(warpSize).Select(warp => RunningTotals(warp, op))];
            met.Result = scanned = new(warps, RunningTotals([.. warps.Select(warp => warp[^1])], op));
        }
        return (scanned, rank / warpSize, rank % warpSize);
    }

    static T[] Values<T>(Meeting met, int count) => [.. met.Offers.Take(count).Select(offer => offer is T value
        ? value
        : throw new InvalidOperationException("Every thread of the warp or block must make this call, and one has not."))];

    static T Tree<T>(T[] values, Func<T, T, T> op)
    {
        for (int step = 1; step < values.Length; step *= 2)
            for (int i = 0; i + step < values.Length; i += 2 * step) values[i] = op(values[i], values[i + step]);
        return values[0];
    }

    static T[] RunningTotals<T>(T[] values, Func<T, T, T> op)
    {
        for (int step = 1; step < values.Length; step *= 2)
            for (int i = values.Length - 1; i >= step; i--) values[i] = op(values[i - step], values[i]);
        return values;
    }
}
