using Bench;
using Hybridizer.Runtime.CUDAImports;

string[] chosen = [.. args.Except(["--check"])];
if (chosen.Except(["calls", "keep", "graphs", "results", "collectives", "ports"]).Any())
{
    Console.Error.WriteLine("usage: ./dev bench --host [calls] [keep] [graphs] [results] [collectives] [ports]");
    return 2;
}
if (!cuda.IsCudaAvailable())
{
    Console.Error.WriteLine("These benchmarks need an NVIDIA GPU, and there is none.");
    return 1;
}
// The script asks before it spends time in nvcc.
if (args.Contains("--check")) return 0;

cuda.ERROR_CHECK(cuda.GetDeviceProperties(out cudaDeviceProp device, 0));
cuda.ERROR_CHECK(cuda.StreamCreate(out cudaStream_t stream));
Console.WriteLine($"{new string(device.name)}, {Environment.ProcessorCount} CPU cores");
if (chosen is [] || chosen.Contains("calls")) Calls.Measure(stream);
if (chosen is [] || chosen.Contains("keep")) KeepRows.Measure(stream);
if (chosen is [] || chosen.Contains("graphs")) Graphs.Measure(HybRunner.Cuda());
if (chosen is [] || chosen.Contains("results")) ResultRows.Measure(HybRunner.Cuda());
if (chosen is [] || chosen.Contains("collectives")) CollectiveRows.Measure(stream);
if (chosen is [] || chosen.Contains("ports")) PortRows.Measure(HybRunner.Cuda());
Console.WriteLine(Table.Failures == 0 ? "\nEvery result is correct." : $"\n{Table.Failures} results are WRONG.");
return Table.Failures == 0 ? 0 : 1;
