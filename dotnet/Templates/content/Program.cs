using Hybridizer.Runtime.CUDAImports;

float[] a = [1, 2, 3, 4], b = [10, 20, 30, 40], sum = new float[4];

// Auto picks the GPU if there is one, and otherwise runs the same kernels on the CPU.
dynamic kernels = HybRunner.Auto().Wrap(new Kernels());
kernels.Add(sum, a, b);

Console.WriteLine(string.Join(", ", sum));
