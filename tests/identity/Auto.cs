using System;
using Hybridizer.Runtime.CUDAImports;

try { HybRunner.Auto(); }
catch (Exception error)
{
    Console.WriteLine(error.GetType().Name);
    return;
}
HybRunner runner = HybRunner.Auto();
int[] answer = [0];
if (runner.Flavor != HybridizerFlavor.CUDA) runner.Wrap(new Kernels()).Answer(answer);
Console.WriteLine($"{runner.Flavor} {answer[0]}");

class Kernels
{
    [EntryPoint] public static void Answer(int[] answer) => answer[0] = 42;
}
