using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>Line-for-line twins of plain CUDA kernels, launched with the same geometry. <see cref="Sum"/> is one too.</summary>
public partial class Kernels
{
    [EntryPoint]
    public static void AddByIndex(float[] c, float[] a, float[] b, int n)
    {
        for (int i = threadIdx.x + blockDim.x * blockIdx.x; i < n; i += blockDim.x * gridDim.x) c[i] = a[i] + b[i];
    }

    [EntryPoint]
    public static void MoveByIndex(Particle[] particles, float dt, int n)
    {
        for (int i = threadIdx.x + blockDim.x * blockIdx.x; i < n; i += blockDim.x * gridDim.x)
        {
            particles[i].X += particles[i].Vx * dt;
            particles[i].Y += particles[i].Vy * dt;
            particles[i].Z += particles[i].Vz * dt;
        }
    }

    [EntryPoint]
    public static void CountPositiveByIndex(ref int count, float[] values, int n)
    {
        for (int i = threadIdx.x + blockDim.x * blockIdx.x; i < n; i += blockDim.x * gridDim.x)
        {
            if (values[i] > 0) AtomicAdd(ref count, 1);
        }
    }

    [IntrinsicFunction("atomicAdd")]
    static extern int AtomicAdd(ref int address, int value);
}
