using Hybridizer.Runtime.CUDAImports;

public class Kernels
{
    [EntryPoint]
    public static void Add(float[] sum, float[] a, float[] b) => Parallel.For(0, sum.Length, i => sum[i] = a[i] + b[i]);

    public static float Last(HybRunner runner, float[] values) => runner.Run(() => values[^1]);
}
