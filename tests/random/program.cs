// What every batch of random kernels shares. The batch itself is the other part of this class.
using System;
using Fixtures;

public partial class Kernels
{
    public static int Main(string[] args)
    {
        var check = new Check(args, new Kernels());
        CheckMaps(check);
        return check.Finish();
    }

    static long Mix(long trace, long value) => (trace ^ trace >>> 29) * 1000003 + value + 1;
    static long Mix(long trace, ulong value) => Mix(trace, (long)value);
    static long Mix(long trace, bool value) => Mix(trace, value ? 1L : 0L);

    // .NET does not define which NaN an operation gives.
    static long Mix(long trace, double value) => Mix(trace, double.IsNaN(value) ? 5 : BitConverter.DoubleToInt64Bits(value));

    // Neither zero nor, where a quotient could overflow, minus one.
    static int Divisor(int value) => value is 0 or -1 ? 7 : value;
    static long Divisor(long value) => value is 0 or -1 ? 7 : value;
    static nint Divisor(nint value) => value is 0 or -1 ? 7 : value;
    static uint Divisor(uint value) => value == 0 ? 7 : value;
    static ulong Divisor(ulong value) => value == 0 ? 7 : value;
    static nuint Divisor(nuint value) => value == 0 ? 7 : value;
}
