using System.Collections.Concurrent;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Arguments = Hybridizer.Runtime.CUDAImports.Host.CollectiveCall.Arguments;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// <see cref="ArrayCollectives"/> as .NET code. Each is offered as a satellite's export would be, and gives the bits of
/// builtins/omp/array-collectives.h.
/// </summary>
internal sealed unsafe class ManagedCollectives
{
    const int ChunkLength = 1024;

    delegate int Export(Launch* launch, Arguments* arguments);

    delegate void Algorithm(string name, Arguments* arguments, int count);

    readonly ConcurrentDictionary<(string Name, Type Item, Type? Second), Export> exports = [];

    /// <summary>It lasts as long as this object.</summary>
    public IntPtr ExportOf(string name, Type item, Type? second) =>
        Marshal.GetFunctionPointerForDelegate(exports.GetOrAdd((name, item, second), static key => NewExport(key.Name, key.Item, key.Second)));

    static Export NewExport(string name, Type item, Type? second)
    {
        (string method, Type[] types) = name switch
        {
            nameof(ArrayCollectives.Sum) or nameof(ArrayCollectives.Min) or nameof(ArrayCollectives.Max)
                or nameof(ArrayCollectives.InclusiveSum) or nameof(ArrayCollectives.ExclusiveSum) => (nameof(WithNumbers), [item]),
            nameof(ArrayCollectives.Reduce) or nameof(ArrayCollectives.InclusiveScan) or nameof(ArrayCollectives.ExclusiveScan) =>
                (nameof(WithOperator), [item, second!]),
            _ => (nameof(Order), new[] { item, second ?? typeof(byte) }),
        };
        var algorithm = typeof(ManagedCollectives).GetMethod(method, Satellite.Declared)!.MakeGenericMethod(types).CreateDelegate<Algorithm>();
        return (launch, arguments) =>
        {
            if ((launch->Flags & Launch.Query) != 0) return 0;
            try
            {
                int most = arguments->Count;
                algorithm(name, arguments, arguments->CountAt == 0 ? most : Math.Clamp(*(int*)arguments->CountAt, 0, most));
                return 0;
            }
            // An exception cannot pass through the call of an export.
            catch (Exception error)
            {
                return (int)launch->Refuse(error.ToString(), cudaError_t.cudaErrorInvalidValue);
            }
        };
    }

    static void WithNumbers<T>(string name, Arguments* arguments, int count) where T : unmanaged, INumber<T> =>
        Combine<T>(name, arguments, count, name switch
        {
            nameof(ArrayCollectives.Min) => T.Min,
            nameof(ArrayCollectives.Max) => T.Max,
            _ => static (a, b) => a + b,
        });

    static void WithOperator<T, TOp>(string name, Arguments* arguments, int count) where T : unmanaged where TOp : unmanaged, IOperator<T>
    {
        TOp op = *(TOp*)arguments->Op;
        Combine<T>(name, arguments, count, (a, b) => ArrayCollectives.Apply(op, a, b));
    }

    static void Combine<T>(string name, Arguments* arguments, int count, Func<T, T, T> op) where T : unmanaged
    {
        var items = new Span<T>((void*)arguments->Items, count);
        T initial = *(T*)arguments->Initial;
        bool isInclusive = name.StartsWith("Inclusive");
        if (isInclusive || name.StartsWith("Exclusive"))
        {
            Scan(items, new Span<T>((void*)arguments->Results, count), isInclusive ? null : initial, op);
            return;
        }
        while (items.Length > 1) items = Totals(items, op);
        *(T*)arguments->Results = count == 0 ? initial : op(initial, items[0]);
    }

    static T[] Totals<T>(Span<T> items, Func<T, T, T> op)
    {
        var totals = new T[(items.Length + (ChunkLength - 1L)) / ChunkLength];
        for (int i = 0; i < items.Length; i++)
            totals[i / ChunkLength] = i % ChunkLength == 0 ? items[i] : op(totals[i / ChunkLength], items[i]);
        return totals;
    }

    /// <summary>It is inclusive if there is no initial value.</summary>
    static void Scan<T>(Span<T> items, Span<T> results, T? initial, Func<T, T, T> op) where T : struct
    {
        T After(T? before, T item) => before is { } earlier ? op(earlier, item) : item;
        T[] totals = Totals(items, op);
        T? beforeChunk = initial, before = initial;
        for (int i = 0; i < items.Length; i++)
        {
            if (i > 0 && i % ChunkLength == 0) before = beforeChunk = After(beforeChunk, totals[i / ChunkLength - 1]);
            T through = After(before, items[i]);
            (results[i], before) = (initial == null ? through : before!.Value, through);
        }
    }

    static void Order<TKey, TValue>(string name, Arguments* arguments, int count) where TKey : unmanaged where TValue : unmanaged
    {
        bool isTop = name.StartsWith(nameof(ArrayCollectives.TopK)), isDescending = isTop || name.EndsWith("Descending");
        TKey[] keys = new Span<TKey>((void*)arguments->Items, count).ToArray();
        TValue[] values = arguments->Values == 0 ? [] : new Span<TValue>((void*)arguments->Values, count).ToArray();
        var order = new (ulong Rank, int Index)[count];
        for (int i = 0; i < count; i++) order[i] = (isDescending ? ~RankOf(keys[i]) : RankOf(keys[i]), i);
        Array.Sort(order);
        for (int i = 0; i < (isTop ? Math.Min(count, arguments->K) : count); i++)
        {
            ((TKey*)(isTop ? arguments->Results : arguments->Items))[i] = keys[order[i].Index];
            if (values.Length > 0) ((TValue*)(isTop ? arguments->ResultValues : arguments->Values))[i] = values[order[i].Index];
        }
    }

    /// <summary>A key's place in the order of the numbers, with each NaN at the end that its sign names.</summary>
    static ulong RankOf<TKey>(TKey key) where TKey : unmanaged
    {
        ulong bits = 0, sign = 1UL << 8 * sizeof(TKey) - 1;
        if (sizeof(TKey) <= sizeof(ulong)) Unsafe.WriteUnaligned(&bits, key);
        return Type.GetTypeCode(typeof(TKey)) switch
        {
            TypeCode.Single or TypeCode.Double => bits > sign ? ~bits & sign - 1 : bits | sign,
            TypeCode.SByte or TypeCode.Int16 or TypeCode.Int32 or TypeCode.Int64 => bits ^ sign,
            TypeCode.Byte or TypeCode.UInt16 or TypeCode.Char or TypeCode.UInt32 or TypeCode.UInt64 => bits,
            _ when typeof(TKey) == typeof(nint) || typeof(TKey) == typeof(nuint) => typeof(TKey) == typeof(nint) ? bits ^ sign : bits,
            _ => throw new NotSupportedException($"Keys must be integers, floats or enums, and not of the type {typeof(TKey)}."),
        };
    }
}
