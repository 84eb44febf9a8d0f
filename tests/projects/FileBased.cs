#:package OpenHybridizer@*
using System.Runtime.CompilerServices;
using Hybridizer.Runtime.CUDAImports;

HybRunner gpu = HybRunner.Auto();
int[] squares = new int[4];
gpu.For(0, squares.Length, i => squares[i] = i * i);
Console.WriteLine($"{await gpu.RunAsync(() => squares[^1] + 1)} {RuntimeFeature.IsDynamicCodeSupported}");
