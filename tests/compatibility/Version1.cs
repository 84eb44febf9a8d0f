// The program that the stored satellites were generated from. They name its methods by number, so do not edit it.
using System;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading.Tasks;
using Hybridizer.Runtime.CUDAImports;

public interface IShape
{
    float Area();
}

public sealed class Square(float side) : IShape
{
    public float Area() => side * side;
}

public struct Strip(float length) : IShape
{
    public float Length = length;

    public float Area() => Length++;
}

public sealed class Account
{
    public long Balance;
    public int[] History = new int[2];
    public string Owner = "";
    public Account? Next;
}

public record struct Reading(byte Sensor, double Level, int[] Counts);

public readonly struct Larger : IOperator<int>
{
    public int Apply(int a, int b) => a > b ? a : b;
}

public class Kernels
{
    public static int Calls;
    public static float[] Weights = [1, 2, 3];
    public float Factor = 2;

    [EntryPoint]
    public void Scale([Out] float[] to, [In] float[] from) => Parallel.For(0, to.Length, i => to[i] = Factor * from[i]);

    [EntryPoint]
    public void Scale(int[,] grid, int[][] rows) => grid[1, 2] = rows[1][0] = (int)Factor * rows[0][1];

    [EntryPoint]
    public static void Number<T>(T[] items, T value) => items[threadIdx.x + blockDim.x * blockIdx.x] = value;

    [EntryPoint]
    public static void Count(Reading reading, ref double total, out int sensor)
    {
        total += reading.Level;
        sensor = reading.Counts[0] = reading.Sensor;
    }

    [EntryPoint]
    public static void Deposit(Account? account, int amount)
    {
        for (; account != null; account = account.Next)
        {
            account.Balance += amount;
            account.History[1] = account.Owner.Length;
        }
    }

    [EntryPoint]
    public static void Measure(IShape[] shapes, float[] areas) =>
        Parallel.For(0, shapes.Length, i => areas[i] = shapes[i].Area());

    [EntryPoint]
    public static void Apply(Func<float, float> function, float[] values) =>
        Parallel.For(0, values.Length, i => values[i] = function(values[i]));

    [EntryPoint]
    public static void Weigh(float[] values)
    {
        Calls++;
        var products = new float[values.Length];
        Parallel.For(0, values.Length, i => products[i] = values[i] * Weights[i]);
        Parallel.For(0, values.Length, i => values[i] = products[^(i + 1)]);
    }

    [EntryPoint]
    public static void Fill(IntResidentArray items) => Parallel.For(0, items.Length, i => items[i] = i * 7 % 5);

    [EntryPoint]
    public static void Report(int level)
    {
        if (level < 0) throw new ArgumentException($"The level is {level}.", nameof(level));
        Console.WriteLine($"level {level}");
    }
}

public static class Program
{
    static bool failed;

    static void Expect(string what, bool holds)
    {
        if (!holds) Console.WriteLine($"FAIL {what}");
        failed |= !holds;
    }

    static float Half(float x) => x / 2;

    public static int Main(string[] args)
    {
        HybRunner runner = args[0] == "CUDA" ? HybRunner.Cuda(args[1]) : HybRunner.OMP(args[1]);
        dynamic kernels = runner.Wrap(new Kernels { Factor = 3 });

        float[] from = [.. Enumerable.Range(0, 100_000).Select(i => (float)i)], to = new float[from.Length];
        kernels.Scale(to, from);
        Expect("arrays", to.SequenceEqual(from.Select(x => 3 * x)));

        var grid = new int[2, 3];
        int[][] rows = [[4, 5], [6]];
        kernels.Scale(grid, rows);
        Expect("an overload, with ranks and rows", grid[1, 2] == 15 && rows is [[4, 5], [15]]);

        var reading = new Reading(9, 0.5, [0]);
        double total = 1;
        kernels.Count(reading, ref total, out int sensor);
        Expect("structs and references", total == 1.5 && sensor == 9 && reading.Counts is [9]);

        var account = new Account { Balance = 1, Owner = "Ada", Next = new Account { Owner = "Grace" } };
        kernels.Deposit(account, 10);
        Expect("objects", account is { Balance: 11, History: [0, 3], Next: { Balance: 10, History: [0, 5] } });

        IShape[] shapes = [new Square(3), new Strip(4)];
        float[] values = [0, 0, 16];
        kernels.Measure(shapes, values);
        Expect("interfaces and boxes", values is [9, 4, 16] && shapes[1] is Strip { Length: 5 });

        float offset = args.Length;
        kernels.Apply(new Func<float, float>(MathF.Sqrt), values);
        kernels.Apply(new Func<float, float>(x => x + offset), values);
        kernels.Apply(new Func<float, float>(Half), values);
        Expect("delegates", values is [2.5f, 2, 3]);

        Kernels.Weights[0] = 4;
        kernels.Weigh(values);
        Expect("statics, and two loops", values is [9, 4, 10] && Kernels.Calls == 1);

        using var items = new IntResidentArray(5);
        kernels.Fill(items);
        runner.Sort(items);
        Expect("collectives", items[1] == 1 && runner.Sum(items) == 10 && runner.Reduce(items, 0, new Larger()) == 4);

        TextWriter console = Console.Out, printed = new StringWriter();
        Console.SetOut(printed);
        kernels.Report(7);
        Console.SetOut(console);
        Expect("printing", printed.ToString()!.TrimEnd() == "level 7");
        try
        {
            kernels.Report(-1);
            Expect("a fault", false);
        }
        catch (ArgumentException fault)
        {
            Expect("a fault", fault.Message.StartsWith("The level is -1.") && fault.Data["Line"] is 96);
        }

        var numbers = new long[6];
        if (args.Length == 0) Kernels.Number(numbers, 0);
        kernels.SetDistrib(2, 2).Number(numbers, 8L);
        Expect("a generic kernel, and its geometry", numbers is [8, 8, 8, 8, 0, 0]);

        if (!failed) Console.WriteLine("PASS");
        return failed ? 1 : 0;
    }
}
