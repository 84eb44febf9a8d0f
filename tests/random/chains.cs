// What random LINQ chains share: their sources, the record of what they do, and the calls that are tried.
using System;
using System.Collections.Generic;
using System.Linq;
using Fixtures;
using Hybridizer.Runtime.CUDAImports;

public class Thing(int weight)
{
    public readonly int Weight = weight;
}

public sealed class HeavyThing(int weight) : Thing(weight);

public sealed class Sources
{
    public required int[] A, B;
    public required float[] Floats;
    public required int[][] Rows;
    public required int[,] Grid;
    public required Thing[] Things;
    public required List<int> List;
    public required Queue<int> Queue;
    public required IEnumerable<int> Any;
    public required string Text;
}

public partial class Kernels
{
    /// <summary>Records a call of a lambda, in order.</summary>
    [HybNoInline]
    static int See(long[] trace, int lambda, int value)
    {
        trace[1] = Mix(trace[1], value * 100L + lambda);
        trace[2]++;
        return value;
    }

    static int Unless(int value, int bad) => value == bad ? throw new FormatException() : value;

    static int KindOf(Exception error) =>
        error switch { InvalidOperationException => 1, ArgumentOutOfRangeException => 2, ArgumentException => 3, OverflowException => 4, _ => 5 };

    [HybNoInline]
    static IEnumerable<T> Hidden<T>(IEnumerable<T> items) => items;

    [HybNoInline]
    static IOrderedEnumerable<T> StillOrdered<T>(IOrderedEnumerable<T> items) => items;

    static IEnumerable<int> Countdown(int from)
    {
        while (from > 0) yield return from--;
    }

    static IEnumerable<int> Around(int middle)
    {
        if (middle > 0) yield return middle - 1;
        yield return middle;
        if (middle % 3 != 0) yield return middle + 1;
    }

    static IEnumerable<T> Guarded<T>(IEnumerable<T> items, long[] trace)
    {
        See(trace, 90, 0);
        try
        {
            foreach (T item in items) yield return item;
        }
        finally { See(trace, 91, 0); }
    }

    static int Hash<T>(IEnumerable<T> items, Func<T, int> number)
    {
        int hash = 1;
        foreach (T item in items) hash = hash * 31 + number(item);
        return hash;
    }

    /// <summary>Tells the zeros apart, and all NaNs from the rest.</summary>
    static int Whole(double value) => double.IsNaN(value) ? 5 : value == 0 ? (double.IsNegative(value) ? -1 : 0) : (int)Math.Clamp(value * 4, -1e6, 1e6);

    static float Fraction(int value) => (value & 15) switch { 7 => float.NaN, 8 => -0f, 9 => 1e8f, _ => value * 0.3f };

    static void CheckChain(Check check, string kernel, int seed)
    {
        var random = new Random(seed);
        foreach (int most in (int[])[0, 1, 2, 3, 5, 5, 9, 9, 14, 45, 90])
        {
            (int values, int k, int m) = (random.Next(), random.Next(-1, Math.Min(most, 8) + 2), random.Next(most + 2));
            object[] Arguments(Data _)
            {
                var own = new Random(values);
                int Length() => own.Next(most / 2, most + 1);
                int[] Numbers(int length) => Data.Make(length, () => own.Next(-4, most + 6));
                var grid = new int[own.Next(4), most / 2];
                Buffer.BlockCopy(Numbers(grid.Length), 0, grid, 0, 4 * grid.Length);
                var sources = new Sources
                {
                    A = Numbers(Length()), B = Numbers(Length()), Floats = [.. Numbers(Length()).Select(Fraction)], Grid = grid,
                    Rows = Data.Make(Length() / 2, () => Numbers(own.Next(4))), List = [.. Numbers(Length())], Queue = new(Numbers(Length())),
                    Things = [.. Numbers(Length()).Select(weight => weight % 3 == 0 ? new HeavyThing(weight) : new Thing(weight))],
                    Any = own.Next(3) switch { 0 => Numbers(Length()), 1 => new List<int>(Numbers(Length())), _ => new Queue<int>(Numbers(Length())) },
                    Text = new([.. Numbers(Length()).Select(number => (char)('e' + number))]),
                };
                return [sources, new[] { new long[3] }, k, m];
            }
            Exception? want = Check.Thrown(() => Invoke(kernel, Arguments(new Data())));
            if (want is null) check.Same(kernel, Arguments);
            else check.Run(kernel, () => check.Equal(Check.Thrown(() => check.Launch(kernel, Arguments(new Data())))?.GetType().Name, want.GetType().Name));
        }
    }
}
