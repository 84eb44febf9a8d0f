// Draws the Mandelbrot set with a kernel, and checks it against the same method run by .NET.
//
//   hybridizer run hello.cs
using Hybridizer.Runtime.CUDAImports;

const int Width = 78, Height = 27, Limit = 200;
const string Shades = " .:-=+*#%";

int[] steps = new int[Width * Height];
dynamic kernels = HybRunner.Auto().Wrap(new Kernels());
kernels.Mandelbrot(steps, Width, Height, Limit);

foreach (int[] row in steps.Chunk(Width))
    Console.WriteLine(string.Concat(row.Select(n => n == Limit ? '@' : Shades[Math.Min(n / 3, Shades.Length - 1)])).TrimEnd());

int[] expected = new int[steps.Length];
Kernels.Mandelbrot(expected, Width, Height, Limit);
bool same = steps.SequenceEqual(expected);
Console.WriteLine(same ? $"All {steps.Length} points match .NET." : "The kernel and .NET disagree.");
return same ? 0 : 1;

class Kernels
{
    [EntryPoint]
    public static void Mandelbrot(int[] steps, int width, int height, int limit)
    {
        Parallel.For(0, width * height, i =>
        {
            float x = -2.1f + 2.8f * (i % width) / width;
            float y = -1.2f + 2.4f * (i / width) / (height - 1);
            steps[i] = StepsToEscape(x, y, limit);
        });
    }

    static int StepsToEscape(float cx, float cy, int limit)
    {
        float x = 0, y = 0;
        int count = 0;
        while (count < limit && x * x + y * y <= 4)
        {
            (x, y) = (x * x - y * y + cx, 2 * x * y + cy);
            count++;
        }
        return count;
    }
}
