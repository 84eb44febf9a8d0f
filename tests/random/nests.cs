// What random loop nests share: the types that they use, and where their arrays lie.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Fixtures;
using Hybridizer.Runtime.CUDAImports;

public struct Sample { public float Level; public int Count; }

public struct Pixel { public byte R, G, B; }

public readonly struct Grid<T>(T[] data, int offset, int stride0, int stride1, int stride2)
{
    public ref T this[int i] => ref data[offset + i * stride0];
    public ref T this[int i, int j] => ref data[offset + i * stride0 + j * stride1];
    public ref T this[int i, int j, int k] => ref data[offset + i * stride0 + j * stride1 + k * stride2];
}

public sealed class Matrix<T>
{
    public required T[] Data;
    public int Offset, Stride0, Stride1, Stride2;

    // The indexers are only used where the last stride is 1.
    public T this[int i] { get => Data[Offset + i]; set => Data[Offset + i] = value; }
    public T this[int i, int j] { get => Data[Row(i) + j]; set => Data[Row(i) + j] = value; }
    public T this[int i, int j, int k] { get => Data[Row(i) + j * Stride1 + k]; set => Data[Row(i) + j * Stride1 + k] = value; }

    int Row(int i) => Offset + i * Stride0;
}

public partial class Kernels
{
    static ref T At<T>(T[] data, int start, int index, int stride) => ref data[start + index * stride];

    // With an index of 1, throws if indices are checked, and is harmless if they are not.
    [EntryPoint]
    public static void ReadPastSpan(int[] pair, int index) => pair[0] = pair.AsSpan(0, 1)[index];
}

/// <summary>Explained in nest/operand.rs.</summary>
public enum Layout { RowMajor, ColumnMajor, PaddedRows, PaddedColumns, Strided, Rectangular, Jagged }

/// <summary>Ordinary numbers; the same few again and again, with both zeros; or some NaNs, infinities and extremes.</summary>
public enum Values { Ordinary, Ties, Extremes }

public enum Holder { None, Grid, Matrix }

/// <param name="Sizes">For each dimension, which of the kernel's sizes it has.</param>
/// <param name="Owners">The dimensions that only the parallel loops' own indices go along, outermost loop first.</param>
public abstract record Operand(Layout Layout, Holder Holder, int[] Sizes, int[] Owners, bool IsOutput)
{
    public bool HasRunTimeStrides => Layout is Layout.PaddedRows or Layout.PaddedColumns or Layout.Strided;
    public bool IsFlat => Layout is not (Layout.Rectangular or Layout.Jagged);

    /// <summary>An array of seeded values.</summary>
    public abstract Array Make(int[] lengths, Random random, Values values);

    public abstract Span<byte> Bytes(Array array);

    /// <summary>The entry point's arguments for this operand.</summary>
    public abstract object[] Arguments(Placement placement, Dictionary<Block, Array> arrays);
}

public sealed record Operand<T>(Layout Layout, Holder Holder, int[] Sizes, int[] Owners, bool IsOutput)
    : Operand(Layout, Holder, Sizes, Owners, IsOutput) where T : struct
{
    static Span<T> Elements(Array array) =>
        MemoryMarshal.CreateSpan(ref Unsafe.As<byte, T>(ref MemoryMarshal.GetArrayDataReference(array)), array.Length);

    public override Span<byte> Bytes(Array array) => MemoryMarshal.AsBytes(Elements(array));

    public override Array Make(int[] lengths, Random random, Values values)
    {
        double Real() => values switch
        {
            Values.Ties => random.Next(8) switch { 0 => -1, 1 => 1, < 5 => -0.0, _ => 0.0 },
            Values.Extremes when random.Next(150) == 0 => random.Next(4) switch { 0 => 1 / 0.0, 1 => -1 / 0.0, _ => double.NaN },
            _ => random.NextDouble() * 2 - 1,
        };
        int Integer() => values switch
        {
            Values.Ties => random.Next(-1, 2),
            Values.Extremes when random.Next(50) == 0 => random.Next(2) == 0 ? int.MinValue : int.MaxValue,
            _ => random.Next(-99, 100),
        };
        Array array = Array.CreateInstance(typeof(T), lengths);
        Span<byte> bytes = Bytes(array);
        if (typeof(T) == typeof(float)) foreach (ref float x in MemoryMarshal.Cast<byte, float>(bytes)) x = (float)Real();
        else if (typeof(T) == typeof(double)) foreach (ref double x in MemoryMarshal.Cast<byte, double>(bytes)) x = Real();
        else if (typeof(T) == typeof(int)) foreach (ref int x in MemoryMarshal.Cast<byte, int>(bytes)) x = Integer();
        else if (typeof(T) == typeof(Sample))
            foreach (ref Sample x in MemoryMarshal.Cast<byte, Sample>(bytes)) (x.Level, x.Count) = ((float)Real(), Integer());
        else random.NextBytes(bytes);
        return array;
    }

    public override object[] Arguments(Placement placement, Dictionary<Block, Array> arrays)
    {
        if (Layout == Layout.Jagged)
        {
            T[][] rows = [.. placement.Blocks.Select(row => (T[])arrays[row])];
            int count = placement.Extents[1];
            return [Sizes.Length == 2 ? rows : Enumerable.Range(0, placement.Extents[0]).Select(i => rows[(i * count)..((i + 1) * count)]).ToArray()];
        }
        Array data = arrays[placement.Blocks[0]];
        int[] strides = [.. placement.Strides, 0, 0];
        return Holder switch
        {
            Holder.Grid => [new Grid<T>((T[])data, placement.Offset, strides[0], strides[1], strides[2])],
            Holder.Matrix when data is null && placement.Offset % 2 == 0 => [null!],
            Holder.Matrix => [new Matrix<T> { Data = (T[])data, Offset = placement.Offset, Stride0 = strides[0], Stride1 = strides[1], Stride2 = strides[2] }],
            _ => HasRunTimeStrides ? [data, placement.Offset, .. placement.Strides] : [data],
        };
    }
}

/// <summary>Stands for one array, which several operands or rows may share.</summary>
public sealed class Block;

/// <summary>Where an operand's elements are in one launch: in one block, or in one for each row if it is jagged.</summary>
public sealed record Placement(Operand Operand, int[] Extents, Block[] Blocks, int Offset, int[] Strides)
{
    /// <summary>How far the elements reach below and above the offset.</summary>
    public int Below => -Strides.Select((stride, d) => Math.Min(stride, 0) * Math.Max(Extents[d] - 1, 0)).Sum();
    public int Above => Strides.Select((stride, d) => Math.Max(stride, 0) * Math.Max(Extents[d] - 1, 0)).Sum();

    /// <summary>What each of its blocks needs.</summary>
    public int[] Lengths => Operand.Layout switch
    {
        Layout.Rectangular => [.. Extents],
        Layout.Jagged => [Extents[^1]],
        _ => [Offset + Above + 1],
    };

    /// <summary>Each element, with the iteration that owns it: a 1, then 20 bits for each parallel loop's index.</summary>
    public IEnumerable<(Block Block, int Position, long Owner)> Elements()
    {
        int[] index = new int[Extents.Length];
        int count = Extents.Aggregate(1, (a, b) => a * b);
        for (int element = 0; element < count; element++)
        {
            int position = Offset;
            long owner = 1;
            for (int d = index.Length - 1, rest = element; d >= 0; rest /= Extents[d--]) position += (index[d] = rest % Extents[d]) * Strides[d];
            foreach (int d in Operand.Owners) owner = owner << 20 | (long)index[d];
            yield return Operand.Layout == Layout.Jagged ? (Blocks[element / Extents[^1]], index[^1], owner) : (Blocks[0], position, owner);
        }
    }

    public override string ToString() =>
        $"{Operand.Layout} {string.Join("x", Extents)} at {Offset} by {string.Join(",", Strides)}";
}

public static class Placements
{
    /// <summary>In blocks of its own, with no two elements in one place.</summary>
    public static Placement Place(Random random, Operand operand, int[] sizes, bool isPadded)
    {
        int[] extents = [.. operand.Sizes.Select(size => sizes[size])], strides = new int[extents.Length];
        int Padding() => isPadded && operand.HasRunTimeStrides ? random.Next(4) : 0;
        bool byColumns = operand.Layout is Layout.ColumnMajor or Layout.PaddedColumns || operand.Layout == Layout.Strided && random.Next(3) == 0;
        IEnumerable<int> dimensions = Enumerable.Range(0, extents.Length);
        int stride = 1;
        foreach (int d in byColumns ? dimensions : dimensions.Reverse()) (strides[d], stride) = (stride, stride * extents[d] + Padding());
        int blocks = operand.Layout == Layout.Jagged ? extents[..^1].Aggregate(1, (a, b) => a * b) : 1;
        return new Placement(operand, extents, Data.Make(blocks, () => new Block()), Padding(), strides);
    }

    /// <summary>Tries some changes to the placements, and keeps those that leave the parallel loops free of races.</summary>
    public static Placement[] Entangle(Random random, Placement[] placements)
    {
        for (int attempt = 0; attempt < 5; attempt++)
        {
            Placement[] changed = [.. placements];
            int which = random.Next(placements.Length);
            // The first operand is an output.
            Placement other = placements[random.Next(2) * random.Next(placements.Length)];
            changed[which] = other != placements[which] && Overlap(random, placements[which], other) is { } overlapping
                ? overlapping
                : Distort(random, placements[which]);
            if (changed[which] != placements[which] && IsFreeOfRaces(changed)) placements = changed;
        }
        return placements;
    }

    static Placement? Overlap(Random random, Placement own, Placement other)
    {
        if (own.Operand.GetType() != other.Operand.GetType()) return null;
        bool isAlike = own.Operand.Layout == other.Operand.Layout && own.Extents.SequenceEqual(other.Extents);
        if (!own.Operand.IsFlat || !other.Operand.IsFlat)
        {
            if (!isAlike) return null;
            bool isWhole = own.Operand.Layout == Layout.Rectangular || random.Next(2) == 0;
            return own with { Blocks = [.. own.Blocks.Select((block, row) => isWhole || random.Next(4) == 0 ? other.Blocks[row] : block)] };
        }
        own = own with { Blocks = other.Blocks };
        if (!own.Operand.HasRunTimeStrides) return own;
        if (isAlike) own = own with { Strides = other.Strides };
        // The same elements, shifted by a little, or just past the other's end.
        int shift = random.GetItems([0, 0, 1, -1, 2, other.Above, other.Above + 1], 1)[0];
        return own with { Offset = Math.Max(other.Offset + shift, own.Below) };
    }

    /// <summary>Repeats a row, or makes a stride zero, negative or too small.</summary>
    static Placement Distort(Random random, Placement own)
    {
        if (own.Operand.Layout == Layout.Jagged && own.Blocks.Length > 1)
        {
            Block[] rows = [.. own.Blocks];
            int row = random.Next(1, rows.Length);
            rows[row] = rows[row - 1];
            return own with { Blocks = rows };
        }
        int d = random.Next(own.Strides.Length), stride = own.Strides[d];
        bool isFixed = own.Operand.Layout == Layout.PaddedRows && d == own.Strides.Length - 1 || own.Operand.Layout == Layout.PaddedColumns && d == 0;
        if (!own.Operand.HasRunTimeStrides || isFixed) return own;
        own = own with { Strides = [.. own.Strides] };
        own.Strides[d] = random.GetItems([0, 0, -stride, -stride, stride / 2, stride - 1, 1, 2 * stride], 1)[0];
        return own with { Offset = Math.Max(own.Offset, own.Below) };
    }

    /// <summary>Whether each element that an iteration writes is used only by that iteration and those nested in it.</summary>
    static bool IsFreeOfRaces(Placement[] placements)
    {
        var writers = new Dictionary<Block, long[]>();
        int longest = placements.Max(placement => placement.Operand.Layout == Layout.Jagged ? 0 : placement.Offset + placement.Above + 1);
        foreach (Placement placement in placements.OrderBy(placement => !placement.Operand.IsOutput))
        {
            bool writes = placement.Operand.IsOutput;
            if (!writes && !placement.Blocks.Any(writers.ContainsKey)) continue;
            foreach ((Block block, int position, long owner) in placement.Elements())
            {
                if (writes && !writers.ContainsKey(block)) writers[block] = new long[placement.Operand.Layout == Layout.Jagged ? placement.Extents[^1] : longest];
                if (!writers.TryGetValue(block, out long[]? writer)) continue;
                if (writes && writer[position] == 0) writer[position] = owner;
                long user = owner;
                while (!writes && user > writer[position]) user >>= 20;
                if (user != writer[position]) return false;
            }
        }
        return true;
    }
}
