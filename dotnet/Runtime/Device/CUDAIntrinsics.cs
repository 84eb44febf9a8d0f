using System.Diagnostics;
using System.Threading;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>CUDA's device functions, under their own names. Outside a runner's call they act as in a block of one thread.</summary>
public static partial class CUDAIntrinsics
{
    /// <summary>Waits for every thread of the block that has not ended.</summary>
    [IntrinsicFunction("__syncthreads")]
    public static void __syncthreads() => Synchronization.SyncBlock();

    /// <summary>A block barrier that counts the threads that pass true.</summary>
    [IntrinsicFunction("__syncthreads_count")]
    public static int __syncthreads_count(bool predicate) => Synchronization.CountInBlock(predicate);

    /// <summary>A block barrier that tells whether all threads pass true.</summary>
    [IntrinsicFunction("__syncthreads_and")]
    public static bool __syncthreads_and(bool predicate) => Synchronization.CountInBlock(!predicate) == 0;

    /// <summary>A block barrier that tells whether any thread passes true.</summary>
    [IntrinsicFunction("__syncthreads_or")]
    public static bool __syncthreads_or(bool predicate) => Synchronization.CountInBlock(predicate) != 0;

    /// <summary>The block sees this thread's earlier accesses before its later ones.</summary>
    [IntrinsicFunction("__threadfence_block")]
    public static void __threadfence_block() => Interlocked.MemoryBarrier();

    /// <summary>The device sees this thread's earlier accesses before its later ones.</summary>
    [IntrinsicFunction("__threadfence")]
    public static void __threadfence() => Interlocked.MemoryBarrier();

    /// <summary>The host too sees this thread's earlier accesses before its later ones.</summary>
    [IntrinsicFunction("__threadfence_system")]
    public static void __threadfence_system() => Interlocked.MemoryBarrier();

    /// <summary>Loads through the read-only cache. Nothing may write the location while the kernel runs.</summary>
    [IntrinsicFunction("hyb::load_read_only")]
    public static T __ldg<T>(in T location) where T : unmanaged => location;

    /// <summary>The threads in a warp.</summary>
    public const int warpSize = 32;

    /// <summary>The calling thread's position in its warp.</summary>
    [IntrinsicFunction("hyb::lane_id")]
    public static int __laneid() => GpuThread.Current?.Lane ?? 0;

    /// <summary>The multiprocessor, or the CPU worker, that runs the calling thread.</summary>
    [IntrinsicFunction("hyb::sm_id")]
    public static int __smid() => (int)(GpuThread.Current?.Block.Number % Environment.ProcessorCount ?? 0);

    /// <summary>The multiprocessor's cycle counter; on a CPU, a monotonic clock.</summary>
    [IntrinsicFunction("clock64")]
    public static long clock64() => Stopwatch.GetTimestamp();

    /// <summary>The low half of <see cref="clock64"/>.</summary>
    public static int clock() => (int)clock64();

    /// <summary>Nanoseconds on a clock that all threads share.</summary>
    [IntrinsicFunction("hyb::global_timer")]
    public static long __globaltimer() => Stopwatch.GetElapsedTime(0).Ticks * 100;

    /// <summary>Suspends the thread for about this long.</summary>
    [IntrinsicFunction("__nanosleep")]
    public static void __nanosleep(uint nanoseconds) => Thread.Sleep((int)(nanoseconds / 1_000_000));
}

/// <summary>The block barrier, under a .NET name.</summary>
public static class ThreadFunctions
{
    /// <inheritdoc cref="CUDAIntrinsics.__syncthreads"/>
    [IntrinsicFunction("__syncthreads")]
    public static void SyncThreads() => Synchronization.SyncBlock();
}
