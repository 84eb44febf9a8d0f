// A library with kernels and, with PROGRAM, an application that passes them what the library's satellite lacks.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Linq.Expressions;
using Hybridizer.Runtime.CUDAImports;

#if PROGRAM
dynamic kernels = HybRunner.OMP(args[0]).Wrap(new Kernels());
int[] x = [1];
Expression<Func<int, int>> tree = n => n + 1;
Show("An expression tree", () => kernels.Apply(tree.Compile(), x));
Show("The application's method", () => kernels.Apply(new Func<int, int>(Own.Twice), x));
Show("A method of .NET", () => kernels.Apply(new Func<int, int>(Math.Abs), x));
Show("A class of .NET", () => kernels.Count(x.ToList().AsReadOnly(), x));
Show("The application's class", () => kernels.Measure(new Own(), x));
Show("A new instantiation", () => kernels.Measure(new Sized<long>(), x));

static void Show(string title, Action call)
{
    try
    {
        call();
        Console.WriteLine($"{title}: it ran");
    }
    catch (ArgumentException error)
    {
        Console.WriteLine($"{title}: {error.Message}");
    }
}

class Own : ISized
{
    public int Size => 1;
    public static int Twice(int n) => 2 * n;
}
#else
public interface ISized { int Size { get; } }

public class Sized<T> : ISized { public int Size => 2; }

public class Kernels
{
    [EntryPoint] public static void Apply(Func<int, int> step, int[] x) => x[0] = step(x[0]);
    [EntryPoint] public static void Count(IReadOnlyList<int> items, int[] x) => x[0] = items.Count;
    [EntryPoint] public static void Measure(ISized sized, int[] x) => x[0] = sized.Size;
}
#endif
