using Hybridizer.Runtime.CUDAImports;

// Auto picks the GPU if there is one, and otherwise runs the same code on the CPU.
HybRunner gpu = HybRunner.Auto();

float[] a = [1, 2, 3, 4], b = [10, 20, 30, 40], sum = new float[4];

// The build compiles this lambda for the GPU. To run a whole method there, write gpu.Run(() => Method(...)).
gpu.For(0, sum.Length, i => sum[i] = a[i] + b[i]);

Console.WriteLine(string.Join(", ", sum));
