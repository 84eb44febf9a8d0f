using System;
using System.Threading;

namespace Hybridizer.Runtime.CUDAImports;

public static partial class CUDAIntrinsics
{
    /// <summary>Adds, and returns the old value. Like all of these atomics, it orders no other access.</summary>
    [IntrinsicFunction("hyb::atomic_add")]
    public static int atomicAdd(ref int address, int value) => AtomicExpr.apply(ref address, value, (a, b) => a + b);

    [IntrinsicFunction("hyb::atomic_add")]
    public static uint atomicAdd(ref uint address, uint value) => AtomicExpr.apply(ref address, value, (a, b) => a + b);

    [IntrinsicFunction("hyb::atomic_add")]
    public static long atomicAdd(ref long address, long value) => AtomicExpr.apply(ref address, value, (a, b) => a + b);

    [IntrinsicFunction("hyb::atomic_add")]
    public static ulong atomicAdd(ref ulong address, ulong value) =>
        AtomicExpr.apply(ref address, value, (a, b) => a + b);

    [IntrinsicFunction("hyb::atomic_add")]
    public static float atomicAdd(ref float address, float value) =>
        AtomicExpr.apply(ref address, value, (a, b) => a + b);

    [IntrinsicFunction("hyb::atomic_add")]
    public static double atomicAdd(ref double address, double value) =>
        AtomicExpr.apply(ref address, value, (a, b) => a + b);

    public static int atomicSub(ref int address, int value) => atomicAdd(ref address, 0 - value);

    public static uint atomicSub(ref uint address, uint value) => atomicAdd(ref address, 0 - value);

    public static long atomicSub(ref long address, long value) => atomicAdd(ref address, 0 - value);

    public static ulong atomicSub(ref ulong address, ulong value) => atomicAdd(ref address, 0 - value);

    /// <summary>Keeps the lower value as <c>Math.Min</c> does, and returns the old one.</summary>
    [IntrinsicFunction("hyb::atomic_min")]
    public static int atomicMin(ref int address, int value) => AtomicExpr.apply(ref address, value, Math.Min);

    [IntrinsicFunction("hyb::atomic_min")]
    public static uint atomicMin(ref uint address, uint value) => AtomicExpr.apply(ref address, value, Math.Min);

    [IntrinsicFunction("hyb::atomic_min")]
    public static long atomicMin(ref long address, long value) => AtomicExpr.apply(ref address, value, Math.Min);

    [IntrinsicFunction("hyb::atomic_min")]
    public static ulong atomicMin(ref ulong address, ulong value) => AtomicExpr.apply(ref address, value, Math.Min);

    [IntrinsicFunction("hyb::atomic_min")]
    public static float atomicMin(ref float address, float value) => AtomicExpr.apply(ref address, value, Math.Min);

    [IntrinsicFunction("hyb::atomic_min")]
    public static double atomicMin(ref double address, double value) => AtomicExpr.apply(ref address, value, Math.Min);

    /// <summary>Keeps the higher value as <c>Math.Max</c> does, and returns the old one.</summary>
    [IntrinsicFunction("hyb::atomic_max")]
    public static int atomicMax(ref int address, int value) => AtomicExpr.apply(ref address, value, Math.Max);

    [IntrinsicFunction("hyb::atomic_max")]
    public static uint atomicMax(ref uint address, uint value) => AtomicExpr.apply(ref address, value, Math.Max);

    [IntrinsicFunction("hyb::atomic_max")]
    public static long atomicMax(ref long address, long value) => AtomicExpr.apply(ref address, value, Math.Max);

    [IntrinsicFunction("hyb::atomic_max")]
    public static ulong atomicMax(ref ulong address, ulong value) => AtomicExpr.apply(ref address, value, Math.Max);

    [IntrinsicFunction("hyb::atomic_max")]
    public static float atomicMax(ref float address, float value) => AtomicExpr.apply(ref address, value, Math.Max);

    [IntrinsicFunction("hyb::atomic_max")]
    public static double atomicMax(ref double address, double value) => AtomicExpr.apply(ref address, value, Math.Max);

    [IntrinsicFunction("hyb::atomic_and")]
    public static int atomicAnd(ref int address, int value) => Interlocked.And(ref address, value);

    [IntrinsicFunction("hyb::atomic_and")]
    public static uint atomicAnd(ref uint address, uint value) => Interlocked.And(ref address, value);

    [IntrinsicFunction("hyb::atomic_and")]
    public static long atomicAnd(ref long address, long value) => Interlocked.And(ref address, value);

    [IntrinsicFunction("hyb::atomic_and")]
    public static ulong atomicAnd(ref ulong address, ulong value) => Interlocked.And(ref address, value);

    [IntrinsicFunction("hyb::atomic_or")]
    public static int atomicOr(ref int address, int value) => Interlocked.Or(ref address, value);

    [IntrinsicFunction("hyb::atomic_or")]
    public static uint atomicOr(ref uint address, uint value) => Interlocked.Or(ref address, value);

    [IntrinsicFunction("hyb::atomic_or")]
    public static long atomicOr(ref long address, long value) => Interlocked.Or(ref address, value);

    [IntrinsicFunction("hyb::atomic_or")]
    public static ulong atomicOr(ref ulong address, ulong value) => Interlocked.Or(ref address, value);

    [IntrinsicFunction("hyb::atomic_xor")]
    public static int atomicXor(ref int address, int value) => AtomicExpr.apply(ref address, value, (a, b) => a ^ b);

    [IntrinsicFunction("hyb::atomic_xor")]
    public static uint atomicXor(ref uint address, uint value) => AtomicExpr.apply(ref address, value, (a, b) => a ^ b);

    [IntrinsicFunction("hyb::atomic_xor")]
    public static long atomicXor(ref long address, long value) => AtomicExpr.apply(ref address, value, (a, b) => a ^ b);

    [IntrinsicFunction("hyb::atomic_xor")]
    public static ulong atomicXor(ref ulong address, ulong value) =>
        AtomicExpr.apply(ref address, value, (a, b) => a ^ b);

    /// <summary>Counts up from 0 to <paramref name="limit"/> and round again; returns the old value.</summary>
    [IntrinsicFunction("hyb::atomic_inc")]
    public static uint atomicInc(ref uint address, uint limit) =>
        AtomicExpr.apply(ref address, limit, (old, top) => old >= top ? 0 : old + 1);

    /// <summary>Counts down from <paramref name="limit"/> to 0 and round again; returns the old value.</summary>
    [IntrinsicFunction("hyb::atomic_dec")]
    public static uint atomicDec(ref uint address, uint limit) =>
        AtomicExpr.apply(ref address, limit, (old, top) => old == 0 || old > top ? top : old - 1);

    /// <summary>Stores, and returns the old value.</summary>
    [IntrinsicFunction("hyb::atomic_exchange")]
    public static int atomicExch(ref int address, int value) => Interlocked.Exchange(ref address, value);

    [IntrinsicFunction("hyb::atomic_exchange")]
    public static uint atomicExch(ref uint address, uint value) => Interlocked.Exchange(ref address, value);

    [IntrinsicFunction("hyb::atomic_exchange")]
    public static long atomicExch(ref long address, long value) => Interlocked.Exchange(ref address, value);

    [IntrinsicFunction("hyb::atomic_exchange")]
    public static ulong atomicExch(ref ulong address, ulong value) => Interlocked.Exchange(ref address, value);

    [IntrinsicFunction("hyb::atomic_exchange")]
    public static float atomicExch(ref float address, float value) => Interlocked.Exchange(ref address, value);

    [IntrinsicFunction("hyb::atomic_exchange")]
    public static double atomicExch(ref double address, double value) => Interlocked.Exchange(ref address, value);

    /// <summary>
    /// Stores if the old value has the bits of <paramref name="compare"/>, and returns the old value.
    /// </summary>
    [IntrinsicFunction("hyb::atomic_cas")]
    public static int atomicCAS(ref int address, int compare, int value) =>
        Interlocked.CompareExchange(ref address, value, compare);

    [IntrinsicFunction("hyb::atomic_cas")]
    public static uint atomicCAS(ref uint address, uint compare, uint value) =>
        Interlocked.CompareExchange(ref address, value, compare);

    [IntrinsicFunction("hyb::atomic_cas")]
    public static long atomicCAS(ref long address, long compare, long value) =>
        Interlocked.CompareExchange(ref address, value, compare);

    [IntrinsicFunction("hyb::atomic_cas")]
    public static ulong atomicCAS(ref ulong address, ulong compare, ulong value) =>
        Interlocked.CompareExchange(ref address, value, compare);

    [IntrinsicFunction("hyb::atomic_cas")]
    public static float atomicCAS(ref float address, float compare, float value) =>
        Interlocked.CompareExchange(ref address, value, compare);

    [IntrinsicFunction("hyb::atomic_cas")]
    public static double atomicCAS(ref double address, double compare, double value) =>
        Interlocked.CompareExchange(ref address, value, compare);
}
