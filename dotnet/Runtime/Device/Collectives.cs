using System;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// Reductions and scans across a warp or a block of any size. Every thread of the warp or block must make the call.
/// The operator must be associative and free of side effects; it need not commute.
/// </summary>
public static class Collectives
{
    /// <summary>Combines the values of the warp's lanes, in order. Every lane gets the result.</summary>
    [IntrinsicFunction("hyb::warp_reduce")]
    public static T WarpReduce<T>(T value, Func<T, T, T> op) where T : unmanaged =>
        ThreadCollectives.Reduce(Rendezvous.Warp, value, op);

    /// <summary>Combines the values of the lanes up to and including this one.</summary>
    [IntrinsicFunction("hyb::warp_inclusive_scan")]
    public static T WarpInclusiveScan<T>(T value, Func<T, T, T> op) where T : unmanaged =>
        ThreadCollectives.InclusiveScan(Rendezvous.Warp, value, op);

    /// <summary>Combines <paramref name="initial"/> with the values of the lanes before this one.</summary>
    [IntrinsicFunction("hyb::warp_exclusive_scan")]
    public static T WarpExclusiveScan<T>(T value, T initial, Func<T, T, T> op) where T : unmanaged =>
        ThreadCollectives.ExclusiveScan(Rendezvous.Warp, value, initial, op);

    /// <summary>Combines the values of the block's threads, in order. Every thread gets the result.</summary>
    [IntrinsicFunction("hyb::block_reduce")]
    public static T BlockReduce<T>(T value, Func<T, T, T> op) where T : unmanaged =>
        ThreadCollectives.Reduce(Rendezvous.Block, value, op);

    /// <summary>Combines the values of the threads up to and including this one.</summary>
    [IntrinsicFunction("hyb::block_inclusive_scan")]
    public static T BlockInclusiveScan<T>(T value, Func<T, T, T> op) where T : unmanaged =>
        ThreadCollectives.InclusiveScan(Rendezvous.Block, value, op);

    /// <summary>Combines <paramref name="initial"/> with the values of the threads before this one.</summary>
    [IntrinsicFunction("hyb::block_exclusive_scan")]
    public static T BlockExclusiveScan<T>(T value, T initial, Func<T, T, T> op) where T : unmanaged =>
        ThreadCollectives.ExclusiveScan(Rendezvous.Block, value, initial, op);
}
