using Hybridizer.Runtime.CUDAImports;

[IntrinsicInclude("factor.h")]
public class Scaler
{
    [IntrinsicConstant("FACTOR")] static int Factor => 0;

    public static void Scale(HybRunner runner, float[] to, float[] from) => runner.For(0, to.Length, i => to[i] = Factor * from[i]);
}
