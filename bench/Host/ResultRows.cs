using Hybridizer.Runtime.CUDAImports;
using static Bench.Table;

namespace Bench;

/// <summary>Times calls that return what they make, against filling a flat array of the host's and building from that.</summary>
static class ResultRows
{
    sealed record Dot(int Number, float Speed);

    public static void Measure(HybRunner gpu)
    {
        Heading("milliseconds for what a kernel makes", "by hand", "returned");
        int cells = 1 << 26, million = 1_000_000, one = 1;
        Compare<float[]>("an array of 64 Mi floats", made => made[^2] == cells - 2, () =>
        {
            float[] all = GC.AllocateUninitializedArray<float>(cells);
            gpu.For(0, all.Length, i => all[i] = i);
            return all;
        }, () => gpu.Run(() =>
        {
            var all = new float[cells];
            Parallel.For(0, cells, i => all[i] = i);
            return all;
        }));
        Compare<Dot[]>("a million small objects", made => made[^1].Number == million - 1, () =>
        {
            var values = new (int Number, float Speed)[million];
            gpu.For(0, values.Length, i => values[i] = (i, 1));
            return Array.ConvertAll(values, value => new Dot(value.Number, value.Speed));
        }, () => gpu.Run(() =>
        {
            var dots = new Dot[million];
            Parallel.For(0, million, i => dots[i] = new Dot(i, 1));
            return dots;
        }));
        Rows(gpu, "a million rows of 4 ints", million, 4);
        Rows(gpu, "4,000 rows of 32 KB", 4000, 8192);
        Compare<Dot>("one small object, 1,000 times", made => made.Number == 1,
            () => Repeat(() => new Dot(gpu.Run(() => one), 1)), () => Repeat(() => gpu.Run(() => new Dot(one, 1))));
    }

    static void Rows(HybRunner gpu, string name, int count, int length) =>
        Compare<int[][]>(name, made => made[^1][0] == count - 1, () =>
        {
            var (flat, rows) = (new int[count * length], new int[count][]);
            gpu.For(0, count, i => flat[i * length] = i);
            for (int i = 0; i < count; i++) rows[i] = flat.AsSpan(i * length, length).ToArray();
            return rows;
        }, () => gpu.Run(() =>
        {
            var rows = new int[count][];
            Parallel.For(0, count, i => (rows[i] = new int[length])[0] = i);
            return rows;
        }));

    static Dot Repeat(Func<Dot> call)
    {
        for (int i = 1; i < 1000; i++) call();
        return call();
    }

    static void Compare<T>(string name, Predicate<T> isRight, Func<T> byHand, Func<T> returned)
    {
        bool areRight = true;
        double Time(Func<T> make)
        {
            GC.Collect();
            return Milliseconds(() => areRight &= isRight(make()));
        }
        Row(name, null, 5, () => Time(byHand), () => Time(returned), () => areRight);
    }
}
