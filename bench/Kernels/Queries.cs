using Hybridizer.Runtime.CUDAImports;

namespace Bench;

/// <summary>
/// Loops, each followed by its twin in LINQ, which should cost no more. Some take a row of <c>x</c> or <c>keys</c> for each result,
/// and the others all of the short array <c>v</c>.
/// </summary>
public partial class Kernels
{
    [EntryPoint]
    public static void RowDot(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        double sum = 0;
        for (int j = 0; j < v.Length; j++) sum += x[i * v.Length + j] * v[j];
        result[i] = (float)sum;
    });

    [EntryPoint]
    public static void RowDotByLinq(float[] result, float[] x, int[] keys, float[] v) =>
        Parallel.For(0, result.Length, i => result[i] = Enumerable.Range(0, v.Length).Sum(j => x[i * v.Length + j] * v[j]));

    [EntryPoint]
    public static void RowMax(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        float best = float.NegativeInfinity;
        for (int j = 0; j < v.Length; j++)
            if (x[i * v.Length + j] > best) best = x[i * v.Length + j];
        result[i] = best;
    });

    [EntryPoint]
    public static void RowMaxByLinq(float[] result, float[] x, int[] keys, float[] v) =>
        Parallel.For(0, result.Length, i => result[i] = x.Skip(i * v.Length).Take(v.Length).Max());

    [EntryPoint]
    public static void RowTotal(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        int sum = 0;
        for (int j = 0; j < v.Length; j++) sum += keys[i * v.Length + j];
        result[i] = sum;
    });

    [EntryPoint]
    public static void RowTotalByLinq(float[] result, float[] x, int[] keys, float[] v) =>
        Parallel.For(0, result.Length, i => result[i] = Enumerable.Range(i * v.Length, v.Length).Select(j => keys[j]).Sum());

    [EntryPoint]
    public static void Energy(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        (float least, double sum) = (x[i], 0);
        foreach (float c in v)
            if (c > least) sum += c * c;
        result[i] = (float)sum;
    });

    [EntryPoint]
    public static void EnergyByLinq(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        float least = x[i];
        result[i] = v.Where(c => c > least).Select(c => c * c).Sum();
    });

    [EntryPoint]
    public static void Gap(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        float best = float.PositiveInfinity;
        foreach (float c in v) best = MathF.Min(best, MathF.Abs(x[i] - c));
        result[i] = best;
    });

    [EntryPoint]
    public static void GapByLinq(float[] result, float[] x, int[] keys, float[] v) =>
        Parallel.For(0, result.Length, i => result[i] = v.Min(c => MathF.Abs(x[i] - c)));

    [EntryPoint]
    public static void Nearest(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        (int best, float least) = (0, float.PositiveInfinity);
        for (int j = 0; j < v.Length; j++)
        {
            float distance = MathF.Abs(x[i] - v[j]);
            if (distance < least) (best, least) = (j, distance);
        }
        result[i] = best;
    });

    [EntryPoint]
    public static void NearestByLinq(float[] result, float[] x, int[] keys, float[] v) =>
        Parallel.For(0, result.Length, i => result[i] = Enumerable.Range(0, v.Length).MinBy(j => MathF.Abs(x[i] - v[j])));

    [EntryPoint]
    public static void Horner(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        float sum = 0;
        for (int j = v.Length - 1; j >= 0; j--) sum = sum * x[i] + v[j];
        result[i] = sum;
    });

    [EntryPoint]
    public static void HornerByLinq(float[] result, float[] x, int[] keys, float[] v) =>
        Parallel.For(0, result.Length, i => result[i] = v.Reverse().Aggregate(0f, (sum, c) => sum * x[i] + c));

    [EntryPoint]
    public static void Crossings(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        (float level, int count) = (x[i], 0);
        for (int j = 0; j + 1 < v.Length; j++)
            if ((v[j] - level) * (v[j + 1] - level) < 0) count++;
        result[i] = count;
    });

    [EntryPoint]
    public static void CrossingsByLinq(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        float level = x[i];
        result[i] = v.Zip(v.Skip(1)).Count(pair => (pair.First - level) * (pair.Second - level) < 0);
    });

    [EntryPoint]
    public static void Pairs(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        (float reach, double sum) = (x[i], 0);
        for (int a = 0; a < v.Length / 8; a++)
            for (int b = 0; b < a; b++)
            {
                float gap = v[a] - v[b];
                if (gap < reach) sum += gap;
            }
        result[i] = (float)sum;
    });

    [EntryPoint]
    public static void PairsByLinq(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        float reach = x[i];
        result[i] = (from a in Enumerable.Range(0, v.Length / 8)
                     from b in Enumerable.Range(0, a)
                     let gap = v[a] - v[b]
                     where gap < reach
                     select gap).Sum();
    });

    [EntryPoint]
    public static void Collatz(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        int odd = 0;
        for (long n = i + 1; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1)
            if (n % 2 != 0) odd++;
        result[i] = odd;
    });

    [EntryPoint]
    public static void CollatzByLinq(float[] result, float[] x, int[] keys, float[] v) =>
        Parallel.For(0, result.Length, i => result[i] = Hailstones(i + 1).TakeWhile(n => n != 1).Count(n => n % 2 != 0));

    static IEnumerable<long> Hailstones(long n)
    {
        for (; ; n = n % 2 == 0 ? n / 2 : 3 * n + 1) yield return n;
    }

    [EntryPoint]
    public static void ThirdBest(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
    {
        float first = float.NegativeInfinity, second = first, third = first;
        for (int j = 0; j < v.Length; j++)
        {
            float score = x[i * v.Length + j] * v[j];
            if (score > first) (first, second, third) = (score, first, second);
            else if (score > second) (second, third) = (score, second);
            else if (score > third) third = score;
        }
        result[i] = third;
    });

    [EntryPoint]
    public static void ThirdBestByLinq(float[] result, float[] x, int[] keys, float[] v) => Parallel.For(0, result.Length, i =>
        result[i] = v.Select((c, j) => x[i * v.Length + j] * c).OrderDescending().Take(3).Last());
}
