using System;
using Hybridizer.Runtime.CUDAImports;

HybRunner.Auto();
HybRunner runner = HybRunner.Auto();
int[] answer = [0];
if (runner.Flavor == HybridizerFlavor.OMP) runner.Wrap(new Kernels()).Answer(answer);
Console.WriteLine($"{runner.Flavor} {answer[0]}");

class Kernels
{
    [EntryPoint] public static void Answer(int[] answer) => answer[0] = 42;
}
