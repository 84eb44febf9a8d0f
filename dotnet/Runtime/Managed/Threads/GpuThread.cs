namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What a thread of a kernel waits for.</summary>
internal enum Rendezvous { Block, Warp, ActiveLanes, Grid }

/// <summary>The threads that have passed a barrier or a warp operation together, and the value that each brought.</summary>
/// <param name="Offers">By rank in the block, or by lane.</param>
/// <param name="Lanes">Of a warp.</param>
internal sealed record Meeting(object?[] Offers, uint Lanes)
{
    /// <summary>What the first thread to go on has worked out for all.</summary>
    public object? Result;
}

/// <summary>
/// A thread of a kernel that runs as .NET code. One object serves the threads that a system thread runs one after another.
/// </summary>
internal sealed class GpuThread
{
    [ThreadStatic] static GpuThread? current;

    public readonly Signal Wakeup = new();
    public GpuBlock Block = null!;
    public dim3 Index;
    public int Rank;
    /// <summary>Whether it is in a parallel loop, so that one inside that is its alone.</summary>
    public bool IsInLoop;
    /// <summary>How often it has asked for each kind of shared array.</summary>
    public Dictionary<SharedArrays.Request, int>? Requests;

    public Rendezvous WaitsFor;
    public uint Mask;
    public object? Offer;
    public Meeting? Met;

    /// <summary>Null outside a launch, where the device API acts as in one block of one thread.</summary>
    public static GpuThread? Current { get => current; set => current = value; }

    public int Lane => Rank % CUDAIntrinsics.warpSize;

    public long RankInGrid => Block.Number * Block.Grid.ThreadsPerBlock + Rank;

    public static bool IsFirstInBlock() => current is not { Rank: > 0 };

    public Meeting Meet(Rendezvous what, object? offer = null, uint mask = 0)
    {
        (WaitsFor, Offer, Mask) = (what, offer, mask);
        Block.Grid.Suspend(this);
        return Met!;
    }
}
