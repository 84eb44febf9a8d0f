// What random handlers share: their exceptions, the record of what runs, and the calls that are tried.
using System;
using Fixtures;
using Hybridizer.Runtime.CUDAImports;

public class Trouble(int code, Exception? inner = null) : Exception(null, inner)
{
    public readonly int Code = code;
}

public sealed class WorseTrouble(int code) : Trouble(code);

public partial class Kernels
{
    delegate int Handled(long[] trace, ref int a, int b);

    class Caller
    {
        public virtual int Run(long[] trace, ref int a, int b) => Risky(a++);
    }

    sealed class Forwarder(Handled target) : Caller
    {
        public override int Run(long[] trace, ref int a, int b) => target(trace, ref a, b);
    }

    readonly struct Logged(long[] trace, int value) : IDisposable
    {
        public void Dispose() => Risky(Log(trace, value));
    }

    static Handled Either(Handled one, int choice) => choice % 4 != 0 ? one : (long[] _, ref int a, int b) => Risky(a += b);

    static Caller Through(Handled target, int choice) => choice % 4 != 0 ? new Forwarder(target) : new Caller();

    static int Log(long[] trace, int value)
    {
        trace[0] = Mix(trace[0], value);
        trace[1]++;
        return value;
    }

    static int Risky(int value) => (value & 7) switch
    {
        1 => throw new Trouble(value),
        4 => throw new WorseTrouble(value),
        6 => throw new FormatException(),
        _ => value % 5,
    };

    [HybNoInline]
    static int Kind(Exception error) => error switch
    {
        WorseTrouble worse => 1 + 16 * worse.Code,
        Trouble trouble => 2 + 16 * trouble.Code + (trouble.InnerException is Trouble inner ? inner.Code : 0),
        DivideByZeroException => 3,
        OverflowException => 4,
        IndexOutOfRangeException => 5,
        NullReferenceException => 6,
        ArgumentException => 7,
        _ => 8,
    };

    static void CheckHandlers(Check check, string kernel)
    {
        for (int call = 0; call < 40; call++) check.Same(kernel, _ => [new long[3], call % 8, call * 3 % 5]);
    }
}
