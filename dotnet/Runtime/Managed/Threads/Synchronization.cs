using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Barriers, shuffles and votes as .NET code. They agree with builtins/omp/barriers.h.</summary>
internal static class Synchronization
{
    static readonly object Yes = true;

    public static int Lane => GpuThread.Current?.Lane ?? 0;

    public static void SyncGrid() => GpuThread.Current?.Meet(Rendezvous.Grid);

    public static void SyncBlock() => GpuThread.Current?.Meet(Rendezvous.Block);

    public static void SyncWarp(uint mask) => GpuThread.Current?.Meet(Rendezvous.Warp, null, mask);

    public static Meeting MeetBlock(object? offer) => GpuThread.Current?.Meet(Rendezvous.Block, offer) ?? new([offer], 1);

    public static Meeting MeetWarp(uint mask, object? offer) =>
        GpuThread.Current?.Meet(Rendezvous.Warp, offer, mask) ?? new([offer], 1);

    public static uint ActiveLanes() => GpuThread.Current?.Meet(Rendezvous.ActiveLanes, Caller.Find().Place).Lanes ?? 1;

    public static int CountInBlock(bool predicate)
    {
        Meeting met = MeetBlock(predicate ? Yes : null);
        return (int)(met.Result ??= met.Offers.Count(offer => offer == Yes));
    }

    public static T Shuffle<T>(uint mask, T value, int lane, int width) =>
        ValueIn(Lane & -width | lane & width - 1 & 31, mask, value);

    public static T ShuffleUp<T>(uint mask, T value, int delta, int width) =>
        ValueIn(Lane % width >= (delta & 31) ? Lane - (delta & 31) : Lane, mask, value);

    public static T ShuffleDown<T>(uint mask, T value, int delta, int width) =>
        ValueIn(Lane % width + (delta & 31) < width ? Lane + (delta & 31) : Lane, mask, value);

    public static T ShuffleXor<T>(uint mask, T value, int bits, int width) =>
        ValueIn((Lane ^ bits & 31) <= (Lane | width - 1) ? Lane ^ bits & 31 : Lane, mask, value);

    public static uint Ballot(uint mask, bool predicate) => LanesWith(Yes, MeetWarp(mask, predicate ? Yes : null));

    public static uint MatchAny<T>(uint mask, T value) where T : unmanaged => Match(mask, value).Same;

    public static uint MatchAll<T>(uint mask, T value, out int allEqual) where T : unmanaged
    {
        var (same, all) = Match(mask, value);
        allEqual = same == all ? 1 : 0;
        return same == all ? same : 0;
    }

    static T ValueIn<T>(int lane, uint mask, T own) =>
        MeetWarp(mask, own) is var met && (met.Lanes >> lane & 1) != 0 && met.Offers[lane] is T value ? value : own;

    static (uint Same, uint All) Match<T>(uint mask, T value) where T : unmanaged
    {
        long bits = 0;
        MemoryMarshal.Write(MemoryMarshal.AsBytes(new Span<long>(ref bits)), value);
        Meeting met = MeetWarp(mask, bits);
        return (LanesWith(bits, met), met.Lanes);
    }

    static uint LanesWith(object offer, Meeting met)
    {
        uint lanes = 0;
        for (int lane = 0; lane < met.Offers.Length; lane++)
            if (offer.Equals(met.Offers[lane])) lanes |= 1u << lane;
        return lanes & met.Lanes;
    }
}
