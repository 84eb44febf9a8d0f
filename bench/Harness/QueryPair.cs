namespace Bench;

/// <summary>A loop of Kernels/Queries.cs and its twin in LINQ. Both must give what the loop does on .NET.</summary>
sealed class QueryPair : Workload
{
    static readonly Dictionary<string, Action<dynamic, dynamic[]>[]> Pairs = new()
    {
        ["dot"] = [(k, a) => k.RowDot(a[0], a[1], a[2], a[3]), (k, a) => k.RowDotByLinq(a[0], a[1], a[2], a[3])],
        ["max"] = [(k, a) => k.RowMax(a[0], a[1], a[2], a[3]), (k, a) => k.RowMaxByLinq(a[0], a[1], a[2], a[3])],
        ["total"] = [(k, a) => k.RowTotal(a[0], a[1], a[2], a[3]), (k, a) => k.RowTotalByLinq(a[0], a[1], a[2], a[3])],
        ["energy"] = [(k, a) => k.Energy(a[0], a[1], a[2], a[3]), (k, a) => k.EnergyByLinq(a[0], a[1], a[2], a[3])],
        ["gap"] = [(k, a) => k.Gap(a[0], a[1], a[2], a[3]), (k, a) => k.GapByLinq(a[0], a[1], a[2], a[3])],
        ["nearest"] = [(k, a) => k.Nearest(a[0], a[1], a[2], a[3]), (k, a) => k.NearestByLinq(a[0], a[1], a[2], a[3])],
        ["horner"] = [(k, a) => k.Horner(a[0], a[1], a[2], a[3]), (k, a) => k.HornerByLinq(a[0], a[1], a[2], a[3])],
        ["crossings"] = [(k, a) => k.Crossings(a[0], a[1], a[2], a[3]), (k, a) => k.CrossingsByLinq(a[0], a[1], a[2], a[3])],
        ["pairs"] = [(k, a) => k.Pairs(a[0], a[1], a[2], a[3]), (k, a) => k.PairsByLinq(a[0], a[1], a[2], a[3])],
        ["collatz"] = [(k, a) => k.Collatz(a[0], a[1], a[2], a[3]), (k, a) => k.CollatzByLinq(a[0], a[1], a[2], a[3])],
        ["third"] = [(k, a) => k.ThirdBest(a[0], a[1], a[2], a[3]), (k, a) => k.ThirdBestByLinq(a[0], a[1], a[2], a[3])],
    };

    const int Width = 256;

    readonly string name;
    readonly Buffer<float> result;
    readonly IBuffer[] arguments;
    readonly float[] want;

    public QueryPair(string name, Setting setting) : base(setting)
    {
        (this.name, result, want) = (name, Output<float>(Count(18)), new float[Count(18)]);
        int count = want.Length * Width;
        arguments = [result, Input(count, 1, -1, 1), Input(count, i => (int)(Bits(2, i) % 1000)), Input(Width, 3, -1, 1)];
        Pairs[name][0](new Managed(), [want, .. arguments[1..].Select(buffer => buffer.Host)]);
    }

    public static IEnumerable<string> Names => Pairs.Keys;

    public override Row[] Rows()
    {
        dynamic[] arrays = [.. arguments.Select(buffer => (object)buffer.Array)];
        return
        [
            new($"linq:{name}", Kind.Loop, kernels => Pairs[name][0]((object)kernels, arrays), null, null),
            new("  in LINQ", Kind.Query, kernels => Pairs[name][1]((object)kernels, arrays), null, null),
        ];
    }

    public override void Reset() => result.Poison();

    /// <summary>A fused product can change which side of a test a term is on, so there a few results may differ.</summary>
    public override bool IsCorrect(bool exact)
    {
        float[] got = result.Download();
        return exact ? got.SequenceEqual(want) : Total(got.Length, i => Near(got[i], want[i], 1e-3) ? 0 : 1) <= got.Length / 1000;
    }
}
