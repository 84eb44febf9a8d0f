// Heats one edge of a plate until its temperature settles: hybridizer run examples/heat_solver/*.cs [-- SIDE]
// Plate.cs was written for the CPU, and knows nothing of the GPU.
using Examples;
using Hybridizer.Runtime.CUDAImports;

int side = args.Length > 0 ? int.Parse(args[0]) : 256;
Plate plate = new(side, side), expected = new(side, side);
HybRunner gpu = HybRunner.Auto();

// The grids cross once each way. Each step brings back only its residual.
int steps;
using (gpu.Keep(plate)) steps = Settle(() => gpu.Run(plate.Step));

bool same = steps == Settle(expected.Step) && plate.Temperature.Cast<double>().SequenceEqual(expected.Temperature.Cast<double>());
Console.WriteLine($"After {steps} steps, the tenth row has {plate.Temperature[9, side / 2]:F2} degrees in its middle.");
Console.WriteLine(same ? "PASS" : "FAIL");
return same ? 0 : 1;

static int Settle(Func<double> step)
{
    int count = 1;
    while (step() > 0.05) count++;
    return count;
}
