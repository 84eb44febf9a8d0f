// Draws a corner of the Mandelbrot set: hybridizer run examples/mandelbrot.cs [-- FILE.bmp]
using System;
using System.IO;
using System.Numerics;
using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports;

const int Width = 1024, Height = 768;
string file = args.Length > 0 ? args[0] : "mandelbrot.bmp";
var view = new View(Centre: new Complex(-0.7453, 0.1127), PixelSize: 0.009 / Width);

var image = new Colour[Height, Width];
HybRunner gpu = HybRunner.Auto();
gpu.Run(() => Mandelbrot.Draw(image, view));

// A kernel is ordinary C#, so .NET can run it too. The set is chaotic: one rounding done differently would show.
var expected = new Colour[Height, Width];
Mandelbrot.Draw(expected, view);
int wrong = 0;
for (int y = 0; y < Height; y++)
    for (int x = 0; x < Width; x++)
        if (image[y, x] != expected[y, x]) wrong++;

Bitmap.Save(image, file);
Console.WriteLine($"Wrote {file}; {wrong} of {image.Length} pixels differ from .NET's.");
Console.WriteLine(wrong == 0 ? "PASS" : "FAIL");
return wrong == 0 ? 0 : 1;

public readonly record struct View(Complex Centre, double PixelSize);

public readonly record struct Colour(byte Blue, byte Green, byte Red);

public static class Mandelbrot
{
    const int Limit = 500;

    static readonly Vector3[] Palette = [new(0, 7, 100), new(32, 107, 203), new(237, 255, 255), new(255, 170, 0), new(60, 2, 0)];

    public static void Draw(Colour[,] image, View view)
    {
        int height = image.GetLength(0), width = image.GetLength(1);
        Parallel2D.For(0, height, 0, width, (x, y) =>
        {
            Complex point = view.Centre + new Complex(x - width / 2, y - height / 2) * view.PixelSize;
            image[y, x] = StepsToEscape(point) is int steps ? Shade(steps) : default;
        });
    }

    static int? StepsToEscape(Complex point)
    {
        Complex z = Complex.Zero;
        for (int steps = 0; steps < Limit; steps++)
        {
            z = z * z + point;
            if (z.Real * z.Real + z.Imaginary * z.Imaginary > 4) return steps;
        }
        return null;
    }

    static Colour Shade(int steps)
    {
        float position = MathF.Sqrt(steps) / 2;
        int stop = (int)position;
        Vector3 from = Palette[stop % Palette.Length], to = Palette[(stop + 1) % Palette.Length];
        Vector3 mixed = from + (to - from) * (position - stop);
        return new Colour(Red: (byte)mixed.X, Green: (byte)mixed.Y, Blue: (byte)mixed.Z);
    }
}

static class Bitmap
{
    // A 24-bit BMP. Its rows need no padding while the width is a multiple of 4.
    public static void Save(Colour[,] image, string file)
    {
        const int headers = 54, infoHeader = 40, onePlaneOf24Bits = 1 | 24 << 16;
        using var writer = new BinaryWriter(File.Create(file));
        writer.Write("BM"u8);
        int[] fields = [headers + 3 * image.Length, 0, headers, infoHeader, image.GetLength(1), image.GetLength(0), onePlaneOf24Bits, 0, 0, 0, 0, 0, 0];
        foreach (int field in fields) writer.Write(field);
        writer.Write(MemoryMarshal.AsBytes(MemoryMarshal.CreateSpan(ref image[0, 0], image.Length)));
    }
}
