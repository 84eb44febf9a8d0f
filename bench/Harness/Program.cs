using Bench;
using Hybridizer.Runtime.CUDAImports;

(string Name, Func<Setting, Workload> Create)[] workloads =
[
    ("add", setting => new VectorAdd(setting)),
    ("particles", setting => new Particles(setting)),
    ("sobel", setting => new Sobel(setting)),
    ("sum", setting => new Sum(setting)),
    ("count", setting => new CountPositive(setting)),
    ("histogram", setting => new Histogram(setting)),
    ("matmul", setting => new MatMul(setting)),
    ("black-scholes", setting => new BlackScholes(setting)),
    ("mandelbrot", setting => new Mandelbrot(setting)),
    ("n-body", setting => new NBody(setting)),
    ("spmv", setting => new Spmv(setting)),
];

bool cpu = false, small = false, printFlavor = false;
ulong seed = (ulong)Random.Shared.Next();
var chosen = new HashSet<string>();
foreach (string argument in args)
{
    if (argument == "--cpu") cpu = true;
    else if (argument == "--small") small = true;
    else if (argument == "--print-flavor") printFlavor = true;
    else if (argument.Split('=') is ["--seed", var digits] && ulong.TryParse(digits, out seed)) continue;
    else if (workloads.Any(workload => workload.Name == argument)) chosen.Add(argument);
    else
    {
        Console.Error.WriteLine($"""
            usage: ./dev bench [--cpu] [--small] [--seed=N] [WORKLOAD...]

              --cpu      time the CPU flavor against .NET, as on a machine with no GPU
              --small    use tiny inputs, to check the results quickly
              WORKLOAD   {string.Join(' ', workloads.Select(workload => workload.Name))}
            """);
        return 2;
    }
}

bool onGpu = !cpu && cuda.IsCudaAvailable();
if (printFlavor)
{
    Console.WriteLine(onGpu ? "CUDA" : "OMP");
    return 0;
}
if (!onGpu && !cpu) Console.WriteLine("There is no GPU, so only the CPU flavor is measured.");

Report report = onGpu ? new Gpu() : new Cpu();
var sizes = new Setting(onGpu, Shrink: small ? 10 : onGpu ? 0 : 4, report.Multiprocessors, seed);
Console.WriteLine($"{report.Machine}, seed {seed}\n\n{report.Heading}");
foreach (var (_, create) in workloads.Where(workload => chosen.Count == 0 || chosen.Contains(workload.Name)))
{
    using (Workload workload = create(sizes)) report.Measure(workload);
    GC.Collect();
}
Console.WriteLine();
report.Summarise();
Console.WriteLine(report.Failures == 0 ? "Every result is correct." : $"{report.Failures} measurements FAILED.");
return report.Failures == 0 ? 0 : 1;
