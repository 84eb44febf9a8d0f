// Tables that the compiler works out by itself must have the bits that the host's have.
using System;
using System.Linq;
using Hybridizer.Runtime.CUDAImports;

double[] got = new double[22], want = new double[22];
HybRunner.OMP(args[1]).Wrap(new Kernels()).Read(got);
Kernels.Read(want);
Console.WriteLine(got.SequenceEqual(want) ? "PASS" : "FAIL");

class Kernels
{
    static readonly double[] Table =
    [
        Math.Sin(1e22), Math.Cos(1e22), Math.Tan(1.57), Math.Atan(0.3), Math.Exp(700.1), Math.Log(10.5), Math.Log2(0.3),
        Math.Log10(0.3), Math.Pow(1.1, 300.5), Math.Atan2(-1, 3), Math.FusedMultiplyAdd(0.1, 10, -1),
        MathF.Sin(1e22f), MathF.Cos(1e22f), MathF.Tan(1.57f), MathF.Atan(0.3f), MathF.Exp(80.1f), MathF.Log(10.5f),
        MathF.Log2(0.3f), MathF.Log10(0.3f), MathF.Pow(1.1f, 300.5f), MathF.Atan2(-1, 3), MathF.FusedMultiplyAdd(0.1f, 10, -1),
    ];

    [EntryPoint]
    public static void Read(double[] values)
    {
        for (int i = 0; i < values.Length; i++) values[i] = Table[i];
    }
}
