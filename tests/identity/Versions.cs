using System;
using System.Numerics;
using Hybridizer.Runtime.CUDAImports;

dynamic kernels = HybRunner.OMP(args[0]).Wrap(new Kernels());
float[] floats = [298, -42, 65578, float.NaN, 1e20f, 100.9f];
// A double has no room for the lowest bit, without which the number is halfway between two floats.
ulong[] results = [(1UL << 62) + (1UL << 38) + 1];
kernels.First(floats, results);
kernels.Second(floats, results);

class Kernels
{
    [EntryPoint]
    public static void First(float[] floats, ulong[] results)
    {
#if CASTS
        foreach (float x in floats)
            Console.WriteLine($"{x}: {(byte)x} {(sbyte)x} {(short)(double)x} {(ushort)x} {(int)(char)x} {(byte)(int)x}");
        Console.WriteLine((ulong)(float)results[0]);
#elif LERP
        floats[0] = float.Lerp(floats[0], Vector3.Max(new(floats[1]), Vector3.One).X, floats[2]);
#else
        Vector3 sum = new Vector3(floats[0]) * 2 + Vector3.UnitY;
        floats.AsSpan(1, 2).Fill(MathF.Max(MathF.Sqrt(sum.Y), (byte)floats[5]) + Math.Clamp(floats.Length, 0, 2));
#endif
    }

    [EntryPoint] public static void Second(float[] floats, ulong[] results) => results[0]++;
}
