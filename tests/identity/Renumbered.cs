// With MOVED, the same methods and fields have each other's tokens.
using System;
using Hybridizer.Runtime.CUDAImports;

public static class Program
{
    public static int Main(string[] args)
    {
        dynamic kernels = HybRunner.OMP(args[1]).Wrap(new Kernels());
        int[] x = [10];
        kernels.Add(x, 3);
        kernels.Add(x, 5L);
        kernels.Multiply(x, 2);
        kernels.Read(x, new Pair { Used = 1000, Unused = 7 });
        bool isRight = x[0] == 2026;

        Func<int, int>[] steps = [Steps.Next, Steps.Twice, Steps<int>.Generic(), Steps<int>.Plain(), n => n - 6];
        try
        {
            foreach (Func<int, int> step in steps) kernels.Apply(x, step);
            isRight &= args.Length == 2 && x[0] == -2027 * 2 - 6;
        }
        catch (InvalidOperationException error) when (args is [_, _, "tokens"])
        {
            isRight &= error.Message.Contains("by their numbers") && x[0] == 2026;
        }
        Console.WriteLine(isRight ? "PASS" : $"FAIL {x[0]}");
        return isRight ? 0 : 1;
    }
}

public class Pair
{
#if MOVED
    public int Unused, Used;
#else
    public int Used, Unused;
#endif
}

public class Kernels
{
#if MOVED
    [EntryPoint] public static void Multiply(int[] x, int n) => x[0] *= n;
    [EntryPoint] public static void Add(int[] x, long n) => x[0] += 100 * (int)n;
    [EntryPoint] public static void Add(int[] x, int n) => x[0] += n;
#else
    [EntryPoint] public static void Add(int[] x, int n) => x[0] += n;
    [EntryPoint] public static void Add(int[] x, long n) => x[0] += 100 * (int)n;
    [EntryPoint] public static void Multiply(int[] x, int n) => x[0] *= n;
#endif
    [EntryPoint] public static void Read(int[] x, Pair pair) => x[0] += pair.Used;
    [EntryPoint] public static void Apply(int[] x, Func<int, int> step) => x[0] = step(x[0]);
}

public static class Steps
{
#if MOVED
    public static int Twice(int n) => 2 * n;
    public static int Next(int n) => n + 1;
#else
    public static int Next(int n) => n + 1;
    public static int Twice(int n) => 2 * n;
#endif
}

// With int for T, the two overloads have one signature.
public static class Steps<T>
{
    static T Step(T n) => n;
    static int Step(int n) => -n;
    public static Func<T, T> Generic() => Step;
    public static Func<int, int> Plain() => Step;
}
