using Hybridizer.Runtime.CUDAImports;

HybRunner runner = HybRunner.Auto();
float[] a = [1, 2], b = [10, 20], sum = new float[2], scaled = new float[2];
runner.Wrap(new Kernels()).Add(sum, a, b);
Scaler.Scale(runner, scaled, a);
Console.WriteLine($"{string.Join(" ", sum)}; {string.Join(" ", scaled)}; {Kernels.Last(runner, b)}");
