using System;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// Applies any operator atomically. The operator may run several times, so it must have no side effects.
/// </summary>
public static class AtomicExpr
{
    /// <summary>Replaces the value with <c>func(old, val)</c>, and returns the old value.</summary>
    public static int apply(ref int address, int val, Func<int, int, int> func)
    {
        for (int old = address, seen; ; old = seen)
        {
            seen = CUDAIntrinsics.atomicCAS(ref address, old, func(old, val));
            if (seen == old) return old;
        }
    }

    public static uint apply(ref uint address, uint val, Func<uint, uint, uint> func)
    {
        for (uint old = address, seen; ; old = seen)
        {
            seen = CUDAIntrinsics.atomicCAS(ref address, old, func(old, val));
            if (seen == old) return old;
        }
    }

    public static long apply(ref long address, long val, Func<long, long, long> func)
    {
        for (long old = address, seen; ; old = seen)
        {
            seen = CUDAIntrinsics.atomicCAS(ref address, old, func(old, val));
            if (seen == old) return old;
        }
    }

    public static ulong apply(ref ulong address, ulong val, Func<ulong, ulong, ulong> func)
    {
        for (ulong old = address, seen; ; old = seen)
        {
            seen = CUDAIntrinsics.atomicCAS(ref address, old, func(old, val));
            if (seen == old) return old;
        }
    }

    public static float apply(ref float address, float val, Func<float, float, float> func)
    {
        for (float old = address, seen; ; old = seen)
        {
            seen = CUDAIntrinsics.atomicCAS(ref address, old, func(old, val));
            if (BitConverter.SingleToInt32Bits(seen) == BitConverter.SingleToInt32Bits(old)) return old;
        }
    }

    public static double apply(ref double address, double val, Func<double, double, double> func)
    {
        for (double old = address, seen; ; old = seen)
        {
            seen = CUDAIntrinsics.atomicCAS(ref address, old, func(old, val));
            if (BitConverter.DoubleToInt64Bits(seen) == BitConverter.DoubleToInt64Bits(old)) return old;
        }
    }

    /// <summary>Replaces the value with <c>func(old)</c>, and returns the old value.</summary>
    public static int apply(ref int address, Func<int, int> func) => apply(ref address, 0, (old, _) => func(old));

    public static uint apply(ref uint address, Func<uint, uint> func) => apply(ref address, 0, (old, _) => func(old));

    public static long apply(ref long address, Func<long, long> func) => apply(ref address, 0, (old, _) => func(old));

    public static ulong apply(ref ulong address, Func<ulong, ulong> func) =>
        apply(ref address, 0, (old, _) => func(old));

    public static float apply(ref float address, Func<float, float> func) =>
        apply(ref address, 0, (old, _) => func(old));

    public static double apply(ref double address, Func<double, double> func) =>
        apply(ref address, 0, (old, _) => func(old));
}
