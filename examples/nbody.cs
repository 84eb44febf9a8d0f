// Moves a cloud of stars under their own gravity: hybridizer run examples/nbody.cs
using System;
using System.Linq;
using System.Numerics;
using System.Threading;
using System.Threading.Tasks;
using Hybridizer.Runtime.CUDAImports;

const int Stars = 1024, Steps = 10;
const float TimeStep = 0.01f;

var random = new Random(1);
Vector3 Scatter() => new Vector3(random.NextSingle(), random.NextSingle(), random.NextSingle()) * 2 - Vector3.One;
Star[] stars = [.. Enumerable.Range(0, Stars).Select(_ => new Star(Scatter(), Scatter() / 10, Mass: 1f / Stars))];
Star[] expected = [.. stars];

// No thread waits for the GPU, and the token can end the run between two steps.
using var timeout = new CancellationTokenSource(TimeSpan.FromMinutes(5));
HybRunner gpu = HybRunner.Auto();
await gpu.RunAsync(() => Gravity.Simulate(stars, TimeStep, Steps), timeout.Token);

// The same method on .NET. Vector3.LengthSquared may add in another order there, so the last bits can differ.
Gravity.Simulate(expected, TimeStep, Steps);
float error = stars.Zip(expected, (got, want) => Vector3.Distance(got.Position, want.Position)).Max();
bool close = stars.All(star => float.IsFinite(star.Position.Length())) && error < 1e-5;

Console.WriteLine($"After {Steps} steps the first of {Stars} stars is at {stars[0].Position:F4}; the largest difference from .NET is {error:G2}.");
Console.WriteLine(close ? "PASS" : "FAIL");
return close ? 0 : 1;

public record struct Star(Vector3 Position, Vector3 Velocity, float Mass);

public static class Gravity
{
    // Keeps the force finite when two stars meet, and makes a star's pull on itself zero.
    const float Softening = 0.01f;

    // One call runs every step. As in .NET, each parallel loop ends before the next begins.
    public static void Simulate(Star[] stars, float timeStep, int steps)
    {
        for (int step = 0; step < steps; step++)
        {
            Parallel.For(0, stars.Length, i => stars[i].Velocity += Acceleration(stars[i].Position, stars) * timeStep);
            Parallel.For(0, stars.Length, i => stars[i].Position += stars[i].Velocity * timeStep);
        }
    }

    static Vector3 Acceleration(Vector3 position, ReadOnlySpan<Star> stars)
    {
        Vector3 total = Vector3.Zero;
        foreach (ref readonly Star star in stars)
        {
            Vector3 offset = star.Position - position;
            float squared = offset.LengthSquared() + Softening;
            total += offset * (star.Mass / (squared * MathF.Sqrt(squared)));
        }
        return total;
    }
}
