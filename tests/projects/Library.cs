using Hybridizer.Runtime.CUDAImports;

[IntrinsicInclude("factor.h")]
public class Scaler
{
    [IntrinsicConstant("FACTOR")] static int Factor => 0;

    [EntryPoint]
    public static void Scale(float[] to, float[] from) => Parallel.For(0, to.Length, i => to[i] = Factor * from[i]);
}
