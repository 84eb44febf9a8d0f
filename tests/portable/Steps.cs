using System;
using System.Threading.Tasks;
using Hybridizer.Runtime.CUDAImports;

int[] values = new int[100], next = new int[100];
HybRunner.Cuda(args[1]).Run(() =>
{
    for (int turn = 0; turn < 3; turn++)
    {
        Parallel.For(0, values.Length, i => next[i] = values[values.Length - 1 - i] + i);
        Parallel.For(0, values.Length, i => values[i] = next[next.Length - 1 - i]);
    }
});
Console.WriteLine(values[0] == 297 && values[99] == 0 ? "PASS" : $"{values[0]} {values[99]}");
