using Hybridizer.Runtime.CUDAImports;

public class Kernels
{
    [EntryPoint]
    public static void Add(float[] sum, float[] a, float[] b)
    {
        Parallel.For(0, sum.Length, i => sum[i] = a[i] + b[i]);
    }
}
