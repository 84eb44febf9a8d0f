// A plug-in whose kernels use each kind of data for which the runtime remembers something.
using System;
using System.Linq;
using System.Threading.Tasks;
using Hybridizer.Runtime.CUDAImports;

public interface IShape { int Area(); }
public sealed record Square(int Side) : IShape { public int Area() => Side * Side * Plugin.Scale; }

public static class Plugin
{
#if SECOND
    const int Build = 2;
#else
    const int Build = 1;
#endif
    public static int Scale = 10;

    /// <summary>Gives the build that its kernels are from.</summary>
    public static int Run(object? given)
    {
        HybRunner gpu = (HybRunner?)given ?? HybRunner.Auto();
        IShape[] shapes = [.. Enumerable.Range(0, 5000).Select(i => new Square(i % 3))];
        int[] areas = new int[shapes.Length];
        using (gpu.Keep(areas, shapes)) gpu.For(0, shapes.Length, i => areas[i] = Build * shapes[i].Area());
        Square[] made = gpu.RunAsync(() => new[] { new Square(areas[1]) }).Result;
        return gpu.Flavor == HybridizerFlavor.OMP ? made[0].Side / Scale : 0;
    }

    [EntryPoint]
    public static void Fill(int[] cells) => Parallel.For(0, cells.Length, i => cells[i] = Build);

    public static int Wrap(object? given)
    {
        int[] cells = [0];
        ((HybRunner?)given ?? HybRunner.Auto()).Wrap(typeof(Plugin)).Fill(cells);
        return cells[0];
    }
}
