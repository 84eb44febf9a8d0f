using Hybridizer.Runtime.CUDAImports;
using static Bench.Table;

namespace Bench;

/// <summary>Times calls on many objects or rows, against the same work on one flat array.</summary>
static class Graphs
{
    const int Million = 1_000_000, ShortRow = 8;

    sealed class Dot { public float X, Speed = 1; }

    record struct DotValue(float X, float Speed);

    sealed class Sale(string region, int units)
    {
        public readonly string Region = region;
        public readonly int Units = units;
        public int Score;
    }

    record struct SaleValue(char Region, int Units, int Score);

    [EntryPoint]
    static void MoveObjects(Dot[] dots) => Parallel.For(0, dots.Length, i => dots[i].X += dots[i].Speed);

    [EntryPoint]
    static void MoveValues(DotValue[] dots) => Parallel.For(0, dots.Length, i => dots[i].X += dots[i].Speed);

    [EntryPoint]
    static void ScoreObjects(Sale[] sales) =>
        Parallel.For(0, sales.Length, i => sales[i].Score += sales[i].Region[0] + sales[i].Units);

    [EntryPoint]
    static void ScoreValues(SaleValue[] sales) =>
        Parallel.For(0, sales.Length, i => sales[i].Score += sales[i].Region + sales[i].Units);

    [EntryPoint]
    static void RaiseRows(float[][] rows) => Parallel.For(0, rows.Length, i =>
    {
        for (int j = 0; j < rows[i].Length; j++) rows[i][j]++;
    });

    [EntryPoint]
    static void RaiseFlat(float[] cells) => Parallel.For(0, cells.Length, i => cells[i]++);

    public static void Measure(HybRunner runner)
    {
        dynamic wrapped = runner.Wrap(typeof(Graphs));
        Heading("milliseconds, against copying to a flat array and back", "by hand", "direct");
        Objects(wrapped, "a million small objects", shuffled: false);
        Objects(wrapped, "the same in random order", shuffled: true);
        Sales(wrapped);
        ShortRows(wrapped);
        Heading("milliseconds, against the same bytes flat", "flat", "rows");
        LongRows(wrapped, 40_000, 8192);
        Heading("milliseconds for ten times the objects", "few", "many");
        long before = GC.GetTotalMemory(forceFullCollection: true);
        Growth(wrapped, Million / 10);
        Growth(wrapped, Million);
        long kept = GC.GetTotalMemory(forceFullCollection: true) - before;
        Console.WriteLine($"managed memory that those calls keep: {kept / 1e6:F1} MB");
    }

    static T[] Make<T>(int count, Func<int, T> make) => [.. Enumerable.Range(0, count).Select(make)];

    /// <summary>Each side adds to the same data, and <paramref name="isRight"/> is told how often they have.</summary>
    static void Compare(string name, double target, Action byHand, Action direct, Func<int, bool> isRight)
    {
        int calls = 0;
        double Time(Action side)
        {
            calls++;
            return Milliseconds(side);
        }
        Row(name, target, 9, () => Time(byHand), () => Time(direct), () => isRight(calls));
    }

    static void Objects(dynamic wrapped, string name, bool shuffled)
    {
        Dot[] dots = Make(Million, _ => new Dot());
        GC.Collect();
        if (shuffled) new Random(1).Shuffle(dots);
        var values = new DotValue[dots.Length];
        void ByHand()
        {
            for (int i = 0; i < dots.Length; i++) values[i] = new DotValue(dots[i].X, dots[i].Speed);
            wrapped.MoveValues(values);
            for (int i = 0; i < dots.Length; i++) dots[i].X = values[i].X;
        }
        Compare(name, 2, ByHand, () => wrapped.MoveObjects(dots), calls => dots.All(dot => dot.X == calls));
    }

    static void Sales(dynamic wrapped)
    {
        string[] regions = ["north", "south", "east", "west"];
        Sale[] sales = Make(Million, i => new Sale(regions[i * 7 % 11 % 4], i % 100));
        var values = new SaleValue[sales.Length];
        void ByHand()
        {
            for (int i = 0; i < sales.Length; i++)
                values[i] = new SaleValue(sales[i].Region[0], sales[i].Units, sales[i].Score);
            wrapped.ScoreValues(values);
            for (int i = 0; i < sales.Length; i++) sales[i].Score = values[i].Score;
        }
        Compare("a million objects that share strings", 2, ByHand, () => wrapped.ScoreObjects(sales),
            calls => sales.All(sale => sale.Score == calls * (sale.Region[0] + sale.Units)));
    }

    static void ShortRows(dynamic wrapped)
    {
        float[][] rows = Make(Million, _ => new float[ShortRow]);
        var cells = new float[rows.Length * ShortRow];
        void ByHand()
        {
            for (int i = 0; i < rows.Length; i++) rows[i].AsSpan().CopyTo(cells.AsSpan(i * ShortRow));
            wrapped.RaiseFlat(cells);
            for (int i = 0; i < rows.Length; i++) cells.AsSpan(i * ShortRow, ShortRow).CopyTo(rows[i]);
        }
        Compare($"a million rows of {ShortRow} floats", 2, ByHand, () => wrapped.RaiseRows(rows),
            calls => AllHold(rows, calls));
    }

    static bool AllHold(float[][] rows, float value) => rows.All(row => !row.AsSpan().ContainsAnyExcept(value));

    static void LongRows(dynamic wrapped, int count, int length)
    {
        float[][] rows = Make(count, _ => new float[length]);
        var cells = new float[count * length];
        Row($"{count:N0} rows of {length * sizeof(float) / 1024} KB", 1.5, 3,
            () => Milliseconds(() => wrapped.RaiseFlat(cells)),
            () => Milliseconds(() => wrapped.RaiseRows(rows)), () => cells[0] > 0 && AllHold(rows, cells[0]));
    }

    static void Growth(dynamic wrapped, int count)
    {
        Dot[] few = Make(count, _ => new Dot()), many = Make(10 * count, _ => new Dot());
        Row($"{count:N0} to {10 * count:N0}", 12, 5, () => Milliseconds(() => wrapped.MoveObjects(few)),
            () => Milliseconds(() => wrapped.MoveObjects(many)),
            () => few[0].X > 0 && many.All(dot => dot.X == few[0].X));
    }
}
