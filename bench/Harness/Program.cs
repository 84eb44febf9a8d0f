using Bench;
using Hybridizer.Runtime.CUDAImports;

(string Name, Func<Setting, Workload> Create)[] kernels =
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
    .. QueryPair.Names.Select(name => ($"linq:{name}", (Func<Setting, Workload>)(setting => new QueryPair(name, setting)))),
];
(Suite Suite, string Name, Func<Setting, Workload> Create)[] workloads =
[
    .. kernels.Select(kernel => (Suite.Kernels, kernel.Name, kernel.Create)),
    .. Nests.All.Select(nest => (nest.Suite, nest.Name, (Func<Setting, Workload>)(setting => new NestWorkload(nest, setting)))),
];

// A filter names a suite, a workload, or the workloads that have it before a colon.
static bool Matches(string filter, Suite suite, string name) =>
    filter == BaselineLibrary.NameOf(suite) || filter == name || name.StartsWith($"{filter}:");

bool cpu = false, small = false, printNeeds = false;
ulong seed = (ulong)Random.Shared.Next();
var filters = new List<string>();
foreach (string argument in args)
{
    if (argument == "--cpu") cpu = true;
    else if (argument == "--small") small = true;
    else if (argument == "--print-needs") printNeeds = true;
    else if (argument.Split('=') is ["--seed", var digits] && ulong.TryParse(digits, out seed)) continue;
    else if (workloads.Any(workload => Matches(argument, workload.Suite, workload.Name))) filters.Add(argument);
    else
    {
        Console.Error.WriteLine($"""
            usage: ./dev bench [--cpu] [--small] [--seed=N] [SUITE|WORKLOAD...]

              --cpu      time the CPU flavor against .NET, as on a machine with no GPU
              --small    use tiny inputs, to check the results quickly
              SUITE      kernels nests programs
              WORKLOAD   {string.Join(' ', workloads.Select(workload => workload.Name))}
            """);
        return 2;
    }
}

var chosen = workloads.Where(w => filters.Count == 0 || filters.Any(filter => Matches(filter, w.Suite, w.Name))).ToList();
bool onGpu = !cpu && cuda.IsCudaAvailable();
if (printNeeds)
{
    Console.WriteLine(onGpu ? string.Join(' ', chosen.Select(w => BaselineLibrary.NameOf(w.Suite)).Distinct()) : "cpu");
    return 0;
}
if (!onGpu && !cpu) Console.WriteLine("There is no GPU, so only the CPU flavor is measured.");

Report report = onGpu ? new Gpu() : new Cpu();
var sizes = new Setting(onGpu, Shrink: small ? Setting.Tiny : onGpu ? 0 : 4, report.Multiprocessors, seed);
Console.WriteLine($"{report.Machine}, seed {seed}");
foreach (var suite in chosen.GroupBy(w => w.Suite, w => w.Create))
{
    Console.WriteLine($"\n{report.Heading(suite.Key)}");
    foreach (var create in suite)
    {
        using (Workload workload = create(sizes)) report.Measure(workload);
        GC.Collect();
    }
}
Console.WriteLine();
report.Compare();
report.Summarise();
Console.WriteLine(report.Failures == 0 ? "Every result is correct." : $"{report.Failures} measurements FAILED.");
return report.Failures == 0 ? 0 : 1;
