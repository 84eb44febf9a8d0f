using System.Numerics;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

public interface IOperator
{
    int Apply(int a, int b);
}

public class Addition : IOperator
{
    public int Apply(int a, int b) => a + b;
}

// With a second class, the compiler cannot know which one the host will pass.
public class Maximum : IOperator
{
    public int Apply(int a, int b) => Math.Max(a, b);
}

/// <summary>The same work through C#'s abstractions, which should cost nothing.</summary>
public partial class Kernels
{
    struct Plus : IOperator
    {
        public readonly int Apply(int a, int b) => a + b;
    }

    readonly struct Calling(Func<int, int, int> function) : IOperator
    {
        public int Apply(int a, int b) => function(a, b);
    }

    [EntryPoint]
    public static void SumByStruct(int[] result, int[] values, int n) => Reduce(result, values, n, new Plus());

    [EntryPoint]
    public static void SumByLambda(int[] result, int[] values, int n) => Reduce(result, values, n, new Calling((a, b) => a + b));

    [EntryPoint]
    public static void SumByDelegate(int[] result, int[] values, int n, Func<int, int, int> add) =>
        Reduce(result, values, n, new Calling(add));

    [EntryPoint]
    public static void SumByInterface(int[] result, int[] values, int n, IOperator add) => Reduce(result, values, n, add);

    static void Reduce<T>(int[] result, int[] values, int n, T operation) where T : IOperator
    {
        int[] cache = new SharedMemoryAllocator<int>().Allocate(blockDim.x);
        int t = threadIdx.x, sum = 0;
        for (int i = t + blockDim.x * blockIdx.x; i < n; i += blockDim.x * gridDim.x) sum = operation.Apply(sum, values[i]);
        cache[t] = sum;
        ThreadFunctions.SyncThreads();
        for (int half = blockDim.x / 2; half > 0; half >>= 1)
        {
            if (t < half) cache[t] = operation.Apply(cache[t], cache[t + half]);
            ThreadFunctions.SyncThreads();
        }
        if (t == 0) Interlocked.Add(ref result[0], cache[0]);
    }

    [EntryPoint]
    public static void MoveByVector3(Particle[] particles, float dt, int n)
    {
        Parallel.For(0, n, i =>
        {
            ref Particle p = ref particles[i];
            Vector3 moved = new Vector3(p.X, p.Y, p.Z) + new Vector3(p.Vx, p.Vy, p.Vz) * dt;
            p.X = moved.X;
            p.Y = moved.Y;
            p.Z = moved.Z;
        });
    }

    [EntryPoint]
    public static void MoveByTuple(Particle[] particles, float dt, int n)
    {
        Parallel.For(0, n, i =>
        {
            ref Particle p = ref particles[i];
            (p.X, p.Y, p.Z) = Step((p.X, p.Y, p.Z), (p.Vx, p.Vy, p.Vz), dt);
        });
    }

    static (float, float, float) Step((float X, float Y, float Z) at, (float X, float Y, float Z) velocity, float dt) =>
        (at.X + velocity.X * dt, at.Y + velocity.Y * dt, at.Z + velocity.Z * dt);

    [EntryPoint]
    public static void SpmvBySpan(float[] y, int[] start, int[] column, float[] value, float[] x, int n)
    {
        Parallel.For(0, n, row =>
        {
            int first = start[row], count = start[row + 1] - first;
            ReadOnlySpan<float> values = value.AsSpan(first, count);
            ReadOnlySpan<int> columns = column.AsSpan(first, count);
            float sum = 0;
            for (int k = 0; k < values.Length; k++) sum += values[k] * x[columns[k]];
            y[row] = sum;
        });
    }
}
