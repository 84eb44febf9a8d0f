// What HybRunner.Managed does in a way of its own. The fixtures cover what it shares with the compiled flavors.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Numerics;
using System.Threading;
using System.Threading.Tasks;
using Fixtures;
using Hybridizer.Runtime.CUDAImports;
using static Hybridizer.Runtime.CUDAImports.CUDAIntrinsics;

public interface IStep { void Run(int[] cells); }
public sealed class ByThread : IStep { public void Run(int[] cells) => cells[threadIdx.x]++; }
public sealed class ByLoop : IStep { public void Run(int[] cells) => Parallel.For(0, cells.Length, i => cells[i]++); }
public sealed class ByNeither : IStep { public void Run(int[] cells) => Interlocked.Increment(ref cells[0]); }
public sealed class ByOwnBarrier : IStep { public void Run(int[] cells) => Kernels.Barrier(); }
public struct ByOwnAtomic : IStep { public readonly void Run(int[] cells) => Kernels.Add(ref cells[0], 1); }

public readonly struct Pixel(int x, int y)
{
    public readonly int X = x, Y = y;
    public static Pixel Own => new(threadIdx.x + blockIdx.x * blockDim.x, threadIdx.y + blockIdx.y * blockDim.y);
}

public class Kernels
{
    static Check check = null!;
    static HybRunner gpu = null!;

    static int Index => threadIdx.x + blockIdx.x * blockDim.x;

    public static int Main(string[] args)
    {
        check = new Check(args, new Kernels());
        gpu = check.Runner;
        foreach (Action test in new[] { HowOften, LoopsInThreads, OwnBindings, SharedMemory, Failures, Arguments, Grids, Order, SystemThreads })
        {
            gpu.SetDistrib(default(dim3), default(dim3));
            check.Run(test.Method.Name, test);
        }
        check.Equal((threadIdx.x, blockDim.x, __syncthreads_count(true), __shfl_xor_sync(FullMask, 5, 1), __activemask()), (0, 1, 1, 5, 1u));
        return check.Finish();
    }

    static int[] After(int count, Action<int[]> call)
    {
        var cells = new int[count];
        call(cells);
        return cells;
    }

    static void AllAre(int want, int count, Action<int[]> call) => check.Equal(After(count, call), Enumerable.Repeat(want, count).ToArray());

    static void Throws<T>(Action call, params object[] words)
    {
        Exception? error = null;
        try { call(); } catch (Exception thrown) { error = thrown; }
        check.That(error is T, $"{error} is a {typeof(T).Name}");
        if (error != null) check.Mentions(error, words);
    }

    [EntryPoint] static void Step(IStep step, int[] cells) => step.Run(cells);
    [EntryPoint] static void Steps(List<IStep> steps, int[] cells) => steps[0].Run(cells);
    [EntryPoint] static void Call(Action<int[]> step, int[] cells) => step(cells);

    static void HowOften()
    {
        dynamic wrapped = check.Wrapped;
        AllAre(1, 1, cells => wrapped.Step(new ByNeither(), cells));
        AllAre(1, 256, cells => wrapped.Step(new ByThread(), cells));
        AllAre(1, 256, cells => wrapped.Call((Action<int[]>)new ByThread().Run, cells));
        wrapped.SetDistrib(3, 8);
        AllAre(24, 1, cells => wrapped.Step(new ByNeither(), cells));
        AllAre(3, 8, cells => wrapped.Step(new ByThread(), cells));
        AllAre(1, 99, cells => wrapped.Steps(new List<IStep> { new ByLoop() }, cells));
        AllAre(1, 99, cells => gpu.Launch(3, 8, () => new ByLoop().Run(cells)));
        AllAre(1, 1, cells => gpu.Run(() => cells[threadIdx.x] += blockDim.x));
    }

    [EntryPoint]
    static void Mixed(int[] cells, int[,] table)
    {
        try { Parallel.For(0, cells.Length / 2, i => Parallel.For(0L, 2, k => cells[2 * i + k] += 1 + threadIdx.y)); }
        finally { table[blockIdx.x, threadIdx.x] = "copied".Length; }
        Parallel.For(0, 0, static _ => throw new InvalidOperationException());
    }

    static void LoopsInThreads()
    {
        var table = new int[3, 8];
        AllAre(1, 1000, cells => check.Wrapped.SetDistrib(3, 8).Mixed(cells, table));
        check.That(table.Cast<int>().All(cell => cell == 6));
        AllAre(2, 35, cells => gpu.Launch(2, 4, () => Parallel2D.For(0, 5, 0, 7, (x, y) => cells[7 * y + x] += gridDim.x)));
        AllAre(4, 50, cells => gpu.Launch(2, 4, () => gpu.For(0, 50, i => cells[i] += blockDim.x)));
        AllAre(256, 5000, cells => gpu.For(0, cells.Length, i => cells[i] += blockDim.x));
        Throws<NotSupportedException>(() => gpu.Launch(2, 4, () => Parallel.For(Index, 5, (_, state) => state.Stop())), "Parallel.For");
    }

    [IntrinsicFunction("__syncthreads")] public static void Barrier() { }
    [IntrinsicFunction("atomicAdd")] public static int Add(ref int target, int value) => throw new NotImplementedException();
    [IntrinsicFunction("__shfl_down_sync")] static float Down(uint mask, float value, int delta) => 0;
    [IntrinsicFunction("sqrtf")] static float Root(float value) => MathF.Sqrt(value);
    [IntrinsicConstant("__hybridizer_threadIdxXX64")] static long Thread => 0;
    [HybridizerIgnore] static void Trace(int[] cells) => cells[0] = -1;

    static void Take<T>(T step, int[] cells) where T : IStep => step.Run(cells);

    static void OwnBindings()
    {
        AllAre(4, 4, cells => gpu.Launch(1, 4, () =>
        {
            Add(ref cells[0], 1);
            Barrier();
            if (Thread > 0) cells[Thread] = cells[0] * (int)Root(1);
            Trace(cells);
        }));
        check.Equal(After(3, cells => gpu.Launch(1, 3, () => cells[Thread] = (int)Down(FullMask, Thread, 1))), new[] { 1, 2, 2 });
        AllAre(500, 1, cells => gpu.Run(() => { Parallel.For(0, 500, _ => Take(new ByOwnAtomic(), cells)); }));
        Throws<NotSupportedException>(() => check.Wrapped.Step(new ByOwnBarrier(), new int[1]), "CUDAIntrinsics");
    }

    static int Rotated(int value, int lanes)
    {
        int[] ring = new SharedMemoryAllocator<int>().Allocate(64);
        ring[threadIdx.x] = value;
        __syncwarp();
        value = ring[threadIdx.x / lanes * lanes + (threadIdx.x + 1) % lanes];
        __syncwarp();
        return value;
    }

    static void SharedMemory()
    {
        int[] got = new int[64];
        gpu.Launch(1, 64, () =>
        {
            // Only one warp makes this allocation, which has the type and the size of the next two.
            int own = threadIdx.x < 32 ? Rotated(threadIdx.x, 32) : threadIdx.x;
            int[] first = new SharedMemoryAllocator<int>().Allocate(64), second = new SharedMemoryAllocator<int>().Allocate(64);
            (first[threadIdx.x], second[threadIdx.x]) = (own, 100);
            __syncthreads();
            got[threadIdx.x] = first[63 - threadIdx.x] + second[threadIdx.x];
        });
        check.Equal((got[0], got[32], got[63]), (163, 100, 101));
        float unset = 0;
        gpu.Launch(1, 1, () => unset = new SharedMemoryAllocator<float>().Allocate(1)[0]);
        check.That(float.IsNaN(unset));
    }

    [EntryPoint]
    static void ThrowAmongBarriers(int[] line, int culprit)
    {
        __syncthreads();
        Fault.OnNextLine(line);
        if (Index >= culprit) throw new InvalidDataException("on purpose");
        cooperative_groups.this_grid().sync();
    }

    [EntryPoint, LaunchBounds(64)]
    static void Deadlock()
    {
        if (threadIdx.x < 16) __syncwarp();
        else __syncthreads();
    }

    static void Failures()
    {
        int[] line = [0];
        Exception error = Check.Thrown(() => check.Wrapped.SetDistrib(5, 40).ThrowAmongBarriers(line, 87))!;
        check.Mentions(error, "on purpose", "Runner.cs", line[0], "Kernels.ThrowAmongBarriers");
        check.Equal(new[] { error.Data["Block"], error.Data["Thread"], error.Data["Line"] }, new object[] { new dim3(2, 0, 0), new dim3(7, 0, 0), line[0] });
        check.That(error is InvalidDataException && error.StackTrace!.Contains(nameof(ThrowAmongBarriers)));

        Throws<IndexOutOfRangeException>(() => gpu.For(0, 9, i => line[i] = 0), "Runner.cs");
        Throws<IndexOutOfRangeException>(() => gpu.Run(() => { Parallel.For(0, 9, _ => Parallel.For(0, 9, i => line[i] = 0)); }), "Runner.cs");
        Throws<CudaException>(() => check.Wrapped.SetDistrib(9, 64).Deadlock(), "deadlock", "48 threads wait for the block, 16 for lanes");
        Throws<CudaException>(() => check.Wrapped.SetDistrib(1, 65).Deadlock(), "1 to 64 threads");
        Throws<CudaException>(() => gpu.Launch(9999, 32, () => cooperative_groups.this_grid().sync()), "512 blocks");
        Throws<InvalidOperationException>(() => gpu.Launch(1, 8, () => { if (Index != 3) Collectives.BlockReduce(1, Math.Max); }), "Every thread");
        Throws<InvalidOperationException>(() => gpu.Run(() => gpu.Launch(1, 1, () => { })), "Launch is for the host");
        Throws<MissingMethodException>(() => check.Wrapped.Rotated(1, 1), "[EntryPoint]");
    }

    [EntryPoint]
    static T Scale<T>(T[] items, T factor, ref T last, int from = 0) where T : INumber<T>
    {
        for (; from < items.Length; from++) items[from] *= factor;
        last += T.One;
        return items[^1];
    }

    [EntryPoint]
    static void Count(IntResidentArray cells, int start)
    {
        start += threadIdx.x;
        cells[threadIdx.x] = start;
    }

    static void Arguments()
    {
        dynamic wrapped = check.Wrapped;
        long[] items = [1, 2];
        check.Equal((long)wrapped.Scale(items, 3, ref items[1]), 7L);
        using var resident = new IntResidentArray([1, 2, 3, 4]);
        int unused = 0;
        wrapped.Scale(resident, 2, ref unused, from: 1);
        wrapped.Scale<int>(resident[1..3], 10, ref unused);
        check.Equal(resident.ToArray(), new[] { 1, 40, 60, 8 });
        check.Equal(After(3, cells => wrapped.SetDistrib(1, 3).Count(cells, 5)), new[] { 5, 6, 7 });
        using (gpu.Keep(items)) gpu.For(0, 2, i => items[i]++);
        check.Equal(items, new[] { 4L, 8 });
        check.Equal((int)wrapped.MaxBlocksPerSM(nameof(Count), 32), 1);
    }

    [EntryPoint]
    static void Image(int[][] rows, int[] size)
    {
        Pixel at = Pixel.Own;
        (size[0], size[1]) = (gridDim.x, gridDim.y);
        __syncthreads();
        if (at.Y < rows.Length && at.X < rows[0].Length) rows[at.Y][at.X]++;
    }

    [EntryPoint]
    static void ThroughLambda(int[] cells, Action<int[], int> mark)
    {
        int count = cells.AsSpan().Length;
        Action<int> each = i => { if (i < count) mark(cells, i); };
        each(Index);
    }

    [EntryPoint]
    static void Sparse(int[] cells)
    {
        if (Index < cells.Length && Index * 1103515245 < 1000) cells[Index] = 1;
    }

    [IntrinsicFunction("atomicAdd")] static void AddTo(ref int target, int value) => throw new NotImplementedException();

    [EntryPoint]
    static void ByOwnAtomic(int count, int[] total)
    {
        for (int turn = 0; turn < 2; turn++)
            if (Index < count) AddTo(ref total[0], 1);
    }

    [EntryPoint]
    static void OnlyThrows(int[] cells)
    {
        if (Index < cells.Length && cells[Index] != 0) throw new InvalidDataException();
    }

    [EntryPoint]
    static void ByGroup(int[] cells, int? rows)
    {
        thread_block block = cooperative_groups.this_thread_block();
        var (row, column) = Math.DivRem(block.group_index().x * block.group_dim().x + block.thread_index().x, 1000);
        if (row < (rows ?? 0)) cells[1000 * row + column]++;
    }

    static void Grids()
    {
        AllAre(1, 600_000, cells => check.Wrapped.ByGroup(cells, 600));
        AllAre(140_000, 1, total => check.Wrapped.ByOwnAtomic(70_000, total));
        Throws<InvalidDataException>(() => check.Wrapped.OnlyThrows(After(70_000, cells => cells[^1] = 1)));
        int[][] rows = [.. Enumerable.Range(0, 20).Select(_ => new int[33])];
        check.Equal(After(2, size => check.Wrapped.Image(rows, size)), new[] { 3, 2 });
        AllAre(1, 600_000, cells => check.Wrapped.ThroughLambda(cells, (Action<int[], int>)((all, i) => all[i]++)));
        check.Equal(After(70_000, cells => check.Wrapped.Sparse(cells)).Sum(), Enumerable.Range(0, 70_000).Count(i => i * 1103515245 < 1000));
    }

    static void Order()
    {
        using var hold = new ManualResetEventSlim();
        using var cancel = new CancellationTokenSource();
        int value = 1;
        Task first = gpu.RunAsync(() => { hold.Wait(); value *= 10; });
        Task cancelled = gpu.RunAsync(() => { value = 0; }, cancel.Token);
        Task<int> last = gpu.RunAsync(() => ++value);
        cancel.Cancel();
        Throws<OperationCanceledException>(cancelled.GetAwaiter().GetResult);
        hold.Set();
        check.Equal((gpu.Run(() => value), last.Result, cancelled.IsCanceled), (11, 11, true));
        Throws<OperationCanceledException>(() => gpu.For(0, 9, _ => cancel.Token.ThrowIfCancellationRequested()));
    }

    static void SystemThreads()
    {
        int[] used = After(40 * 1024, ids => gpu.Launch(40, 1024, () => ids[Index] = Environment.CurrentManagedThreadId));
        check.That(used.Distinct().Count() <= Environment.ProcessorCount);
    }
}
