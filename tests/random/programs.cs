// What random programs share: the object that holds some of their state, and the calls that are tried.
using System;
using System.Numerics;
using Fixtures;

public sealed class Simulation<T>
{
    public required T[] U, V;
    public required T Gain;
    public int Swaps;

    public void Swap() => (U, V, Swaps) = (V, U, Swaps + 1);
}

public partial class Kernels
{
    static T Dot<T>(T[] a, T[] b) where T : INumber<T>
    {
        T sum = T.Zero;
        for (int i = 0; i < a.Length; i++) sum += a[i] * b[i];
        return sum;
    }

    /// <summary>A <c>shift</c> of 1 puts some loops' last index out of range, and a <c>divisor</c> of 0 fails in others.</summary>
    static void CheckProgram<T>(Check check, string kernel, int seed, Func<double, T> number)
    {
        var random = new Random(seed);
        int Side(int most) => random.Next(1, most);
        bool isChecked = Check.Thrown(() => check.Launch(nameof(ReadPastSpan), new int[2], 1)) is not null;
        (int, int)[] sizes = [(0, 3), (1, 1), (Side(6), Side(6)), (Side(40), Side(40)), (64, 32), (Side(300), Side(70)), (Side(9), Side(9)), (33, Side(20))];
        for (int launch = 0; launch < sizes.Length; launch++)
        {
            (int w, int h) = sizes[launch];
            int n = w * h, m = random.Next(3) == 0 ? random.Next(n + 1) : n, steps = random.GetItems([0, 1, 2, 3, 4, 7], 1)[0];
            bool isAliased = random.Next(3) == 0, fails = isChecked && launch >= sizes.Length - 2;
            int shift = fails ? random.Next(2) : 0, divisor = fails && (shift == 0 || random.Next(2) == 0) ? 0 : 3, values = random.Next();
            object[] Arguments(Data _)
            {
                var own = new Random(values);
                T[] Numbers() => Data.Make(n, () => number(own.NextDouble() * 100 - 50));
                T[] c = Numbers();
                var state = new Simulation<T> { U = Numbers(), V = Numbers(), Gain = number(1.5) };
                return [Numbers(), Numbers(), c, isAliased ? c : Numbers(), Data.Make(n, () => own.Next(n)), state, new long[3], w, h, m, steps, shift, divisor];
            }
            Exception? want = fails ? Check.Thrown(() => Invoke(kernel, Arguments(new Data()))) : null;
            if (want is null) check.Same(kernel, Arguments);
            else check.Run(kernel, () => check.Equal(Check.Thrown(() => check.Launch(kernel, Arguments(new Data())))?.GetType().Name, want.GetType().Name));
        }
    }

    static void Invoke(string kernel, object[] arguments) =>
        typeof(Kernels).GetMethod(kernel)!.Invoke(null, System.Reflection.BindingFlags.DoNotWrapExceptions, null, arguments, null);
}
