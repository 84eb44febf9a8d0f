using Hybridizer.Runtime.CUDAImports;

[IntrinsicInclude("factor.h")]
public class Scaler
{
    [IntrinsicConstant("FACTOR")] static int Factor => 0;

    public static void Scale(HybRunner runner, float[] to, float[] from) => runner.For(0, to.Length, i => to[i] = Factor * from[i]);

    // The program that calls these has their kernels.
    public static void Each(HybRunner runner, int count, Action<int> body) => runner.For(0, count, body);

    public static void Fill<T>(HybRunner runner, T[] items, T value) => runner.For(0, items.Length, i => items[i] = value);
}
