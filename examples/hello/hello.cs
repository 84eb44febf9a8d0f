// Draws the Mandelbrot set on the GPU, and checks it against the same code run by .NET.
//
//   hybridizer run hello.cs
using Hybridizer.Runtime.CUDAImports;

const int Width = 78, Height = 27, Limit = 200;
const string Shades = " .:-=+*#%";

int[] steps = new int[Width * Height];
HybRunner gpu = HybRunner.Auto();
gpu.For(0, steps.Length, i => steps[i] = StepsToEscape(i % Width, i / Width));

foreach (int[] row in steps.Chunk(Width))
    Console.WriteLine(string.Concat(row.Select(n => n == Limit ? '@' : Shades[Math.Min(n / 3, Shades.Length - 1)])).TrimEnd());

bool same = steps.SequenceEqual(Enumerable.Range(0, steps.Length).Select(i => StepsToEscape(i % Width, i / Width)));
Console.WriteLine(same ? $"All {steps.Length} points match .NET." : "The kernel and .NET disagree.");
return same ? 0 : 1;

static int StepsToEscape(int column, int row)
{
    float cx = -2.1f + 2.8f * column / Width, cy = -1.2f + 2.4f * row / (Height - 1);
    float x = 0, y = 0;
    int count = 0;
    while (count < Limit && x * x + y * y <= 4)
    {
        (x, y) = (x * x - y * y + cx, 2 * x * y + cy);
        count++;
    }
    return count;
}
