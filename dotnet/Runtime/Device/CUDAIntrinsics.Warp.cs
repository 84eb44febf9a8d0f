using System.Security;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

public static partial class CUDAIntrinsics
{
    /// <summary>The mask of a whole warp.</summary>
    public const uint FullMask = uint.MaxValue;

    /// <summary>Waits for the lanes of the mask.</summary>
    [IntrinsicFunction("__syncwarp")]
    public static void __syncwarp(uint mask = FullMask) => Synchronization.SyncWarp(mask);

    /// <summary>The lanes that happen to make this call together.</summary>
    [IntrinsicFunction("__activemask")]
    [DynamicSecurityMethod]
    public static uint __activemask() => Synchronization.ActiveLanes();

    /// <summary>The value of lane <paramref name="srcLane"/> in this group of <paramref name="width"/> lanes.</summary>
    [IntrinsicFunction("hyb::shuffle")]
    public static T __shfl_sync<T>(uint mask, T value, int srcLane, int width = warpSize) where T : unmanaged =>
        Synchronization.Shuffle(mask, value, srcLane, width);

    /// <summary>The value from <paramref name="delta"/> lanes below, or its own at the edge of the group.</summary>
    [IntrinsicFunction("hyb::shuffle_up")]
    public static T __shfl_up_sync<T>(uint mask, T value, int delta, int width = warpSize) where T : unmanaged =>
        Synchronization.ShuffleUp(mask, value, delta, width);

    /// <summary>The value from <paramref name="delta"/> lanes above, or its own at the edge of the group.</summary>
    [IntrinsicFunction("hyb::shuffle_down")]
    public static T __shfl_down_sync<T>(uint mask, T value, int delta, int width = warpSize) where T : unmanaged =>
        Synchronization.ShuffleDown(mask, value, delta, width);

    /// <summary>The value of the lane whose number differs by the bits of <paramref name="laneMask"/>.</summary>
    [IntrinsicFunction("hyb::shuffle_xor")]
    public static T __shfl_xor_sync<T>(uint mask, T value, int laneMask, int width = warpSize) where T : unmanaged =>
        Synchronization.ShuffleXor(mask, value, laneMask, width);

    /// <summary>Whether all lanes of the mask pass true.</summary>
    [IntrinsicFunction("__all_sync")]
    public static bool __all_sync(uint mask, bool predicate) => Synchronization.Ballot(mask, !predicate) == 0;

    /// <summary>Whether any lane of the mask passes true.</summary>
    [IntrinsicFunction("__any_sync")]
    public static bool __any_sync(uint mask, bool predicate) => Synchronization.Ballot(mask, predicate) != 0;

    /// <summary>A bit for each lane of the mask that passes true.</summary>
    [IntrinsicFunction("__ballot_sync")]
    public static uint __ballot_sync(uint mask, bool predicate) => Synchronization.Ballot(mask, predicate);

    /// <summary>The lanes of the mask whose value has the same bits as this one.</summary>
    [IntrinsicFunction("__match_any_sync")]
    public static uint __match_any_sync(uint mask, int value) => Synchronization.MatchAny(mask, value);

    [IntrinsicFunction("__match_any_sync")]
    public static uint __match_any_sync(uint mask, uint value) => Synchronization.MatchAny(mask, value);

    [IntrinsicFunction("__match_any_sync")]
    public static uint __match_any_sync(uint mask, long value) => Synchronization.MatchAny(mask, value);

    [IntrinsicFunction("__match_any_sync")]
    public static uint __match_any_sync(uint mask, ulong value) => Synchronization.MatchAny(mask, value);

    [IntrinsicFunction("__match_any_sync")]
    public static uint __match_any_sync(uint mask, float value) => Synchronization.MatchAny(mask, value);

    [IntrinsicFunction("__match_any_sync")]
    public static uint __match_any_sync(uint mask, double value) => Synchronization.MatchAny(mask, value);

    /// <summary>The mask if all its lanes pass the same bits, otherwise 0.</summary>
    [IntrinsicFunction("__match_all_sync")]
    public static uint __match_all_sync(uint mask, int value, out int allEqual) =>
        Synchronization.MatchAll(mask, value, out allEqual);

    [IntrinsicFunction("__match_all_sync")]
    public static uint __match_all_sync(uint mask, uint value, out int allEqual) =>
        Synchronization.MatchAll(mask, value, out allEqual);

    [IntrinsicFunction("__match_all_sync")]
    public static uint __match_all_sync(uint mask, long value, out int allEqual) =>
        Synchronization.MatchAll(mask, value, out allEqual);

    [IntrinsicFunction("__match_all_sync")]
    public static uint __match_all_sync(uint mask, ulong value, out int allEqual) =>
        Synchronization.MatchAll(mask, value, out allEqual);

    [IntrinsicFunction("__match_all_sync")]
    public static uint __match_all_sync(uint mask, float value, out int allEqual) =>
        Synchronization.MatchAll(mask, value, out allEqual);

    [IntrinsicFunction("__match_all_sync")]
    public static uint __match_all_sync(uint mask, double value, out int allEqual) =>
        Synchronization.MatchAll(mask, value, out allEqual);
}
