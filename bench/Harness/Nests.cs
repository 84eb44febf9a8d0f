namespace Bench;

/// <summary>One call of an entry point in Kernels/Nests.cs. Its baselines have its name, up to any colon.</summary>
/// <param name="Result">The argument that is checked.</param>
/// <param name="Call">Calls the entry point on a wrapper.</param>
/// <param name="Arguments">The entry point's arguments, then any sizes that only the baselines need.</param>
sealed record Nest(string Name, int Result, Action<dynamic, dynamic[]> Call, Func<Setting, object[]> Arguments)
{
    public Timing Timing { get; init; }

    /// <summary>It calls Exp, Log or the like, whose last bit may differ from .NET's.</summary>
    public bool IsTranscendental { get; init; }

    public bool HasTuned { get; init; } = true;
}

/// <summary>The sizes and data of the loop nests. A size is given for a GPU, then for <c>--small</c>.</summary>
static class Nests
{
    public static readonly Nest[] All =
    [
        new("matmul:rows", 2, (k, a) => k.MatMul(a[0], a[1], a[2], a[3], a[4], a[5]), s =>
        {
            var (rows, inner, columns) = s.ProductSizes();
            return [s.Floats(rows * inner, 1), s.Floats(inner * columns, 2), new float[rows * columns], rows, inner, columns];
        }),
        new("matmul:2d", 2, (k, a) => k.MatMulGrid(a[0], a[1], a[2]), s =>
        {
            var (rows, inner, columns) = s.ProductSizes();
            return [s.Grid(rows, inner, 1), s.Grid(inner, columns, 2), new float[rows, columns], rows, inner, columns];
        }) { Timing = Timing.KernelDuration },
        new("kmeans", 2, (k, a) => k.AssignClusters(a[0], a[1], a[2], a[3], a[4], a[5]), s =>
        {
            int points = s.Count(500_000, 500), clusters = 200, dims = 32;
            return [s.Floats(points * dims, 1), s.Floats(clusters * dims, 2), new int[points], points, clusters, dims];
        }),
        new("convolve", 2, (k, a) => k.Convolve(a[0], a[1], a[2], a[3], a[4], a[5]), s =>
        {
            int side = s.Side(4000, 50);
            return [s.Floats(side * side, 1), s.Floats(49, 2), new float[side * side], side, side, 3];
        }),
        new("matvec", 2, (k, a) => k.MatVec(a[0], a[1], a[2], a[3], a[4]), s =>
        {
            int order = s.Side(8000, 90);
            return [s.Floats(order * order, 1), s.Floats(order, 2), new float[order], order, order];
        }),
        new("softmax", 1, (k, a) => k.Softmax(a[0], a[1], a[2], a[3]), s =>
        {
            int samples = s.Side(32_000, 40), classes = s.Side(1000, 100);
            return [s.Floats(samples * classes, 1, -2, 2), new float[samples * classes], samples, classes];
        }) { IsTranscendental = true },
        new("spmv:ragged", 4, (k, a) => k.SparseMatVec(a[0], a[1], a[2], a[3], a[4]), RaggedMatrix),
        new("sobel:rows", 1, (k, a) => k.SobelRows(a[0], a[1], a[2], a[3]), s =>
        {
            int width = s.Side(12_000, 64), height = s.Side(8000, 40);
            return [Fill(width * height, i => (byte)s.Uniform(1, i, 0, 100)), new byte[width * height], width, height];
        }),
        new("stencil3d", 1, (k, a) => k.Diffuse(a[0], a[1], a[2], a[3]), s =>
        {
            int n = s.Side(400, 12);
            return [s.Floats(n * n * n, 1), new float[n * n * n], n, 0.1f];
        }),
        Jacobi("jacobi:small", s => (s.Side(256, 16), s.Count(1000, 8))),
        Jacobi("jacobi:large", s => (s.Side(4000, 40), 20)),
        ConjugateGradient("cg:small", s => (s.Side(64, 12), s.Side(50, 5))),
        ConjugateGradient("cg:large", s => (s.Side(512, 20), 10)),
        Chain("chain:small", s => s.Count(50_000, 100)),
        Chain("chain:large", s => s.Count(16_000_000, 5000)),
        new("asian", 0, (k, a) => k.AsianOption(a[0], a[1], a[2], a[3], a[4], a[5]), s =>
        {
            int paths = s.Count(1_000_000, 300);
            return [new double[paths], 100, 100.0, 100.0, 0.03, 0.2, paths];
        }) { IsTranscendental = true, HasTuned = false },
        new("jagged", 0, (k, a) => k.NormalizeRows(a[0]), s =>
        {
            int vectors = s.Count(50_000, 50), features = 384;
            return [s.Floats(vectors * features, 1, -0.5f, 0.5f).Chunk(features).ToArray(), vectors, features];
        }) { Timing = Timing.WholeCall },
        new("blend", 2, (k, a) => k.Blend(a[0], a[1], a[2], a[3]), s =>
        {
            int n = s.Count(32_000_000, 1000);
            return [s.Floats(n, 1), s.Floats(n, 2), new float[n], 0.3f, n];
        }) { Timing = Timing.WholeCall },
    ];

    static (int, int, int) ProductSizes(this Setting s) => (s.Side(4000, 70), s.Side(1000, 50), s.Side(1000, 60));

    // Row lengths follow a power law: at least 8, 25 on average, at most 20,000. The longest rows decide the time, so
    // the lengths do not depend on the seed. Columns lie within 2,048 of the diagonal.
    static object[] RaggedMatrix(Setting s)
    {
        int rows = s.Count(1_000_000, 3000);
        Setting unseeded = s with { Seed = 0 };
        int[] start = new int[rows + 1];
        for (int r = 0; r < rows; r++)
        {
            start[r + 1] = start[r] + (int)Math.Min(8 / Math.Pow(1 - unseeded.Uniform(3, r, 0, 1), 0.7), 20_000);
        }
        int[] columns = new int[start[rows]];
        Parallel.For(0, rows, r =>
        {
            for (int e = start[r]; e < start[r + 1]; e++) columns[e] = (r + rows - 2048 + (int)(s.Bits(4, e) % 4096)) % rows;
        });
        return [start, columns, s.Floats(columns.Length, 1), s.Floats(rows, 2), new float[rows], rows];
    }

    static Nest Jacobi(string name, Func<Setting, (int Side, int Steps)> sizes) =>
        new(name, 0, (k, a) => k.Jacobi(a[0], a[1], a[2], a[3], a[4]), s =>
        {
            var (n, steps) = sizes(s);
            bool OnBorder(int i) => i < n || i >= n * n - n || i % n == 0 || i % n == n - 1;
            return [Fill(n * n, i => OnBorder(i) ? 0 : s.Uniform(1, i, 0, 1)), new float[n * n], s.Floats(n * n, 2), n, steps];
        });

    static Nest ConjugateGradient(string name, Func<Setting, (int Side, int Iterations)> sizes) =>
        new(name, 0, (k, a) => k.ConjugateGradient(a[0], a[1], a[2], a[3], a[4], a[5], a[6]), s =>
        {
            var (side, iterations) = sizes(s);
            int n = side * side;
            double[] b = Fill(n, i => (double)s.Uniform(1, i, 0, 1));
            return [new double[n], b, new double[n], new double[n], new double[n], side, iterations];
        });

    static Nest Chain(string name, Func<Setting, int> length) =>
        new(name, 1, (k, a) => k.Chain(a[0], a[1], a[2], a[3]),
            s => [s.Floats(length(s), 1), new float[length(s)], 1.5f, 0.25f, length(s)]);

    static int Count(this Setting s, int full, int tiny) => s.Shrink == Setting.Tiny ? tiny : full >> s.Shrink;

    static int Side(this Setting s, int full, int tiny) => s.Shrink == Setting.Tiny ? tiny : full >> s.Shrink / 2;

    static float[] Floats(this Setting s, int count, int stream, float low = -1, float high = 1) =>
        Fill(count, i => s.Uniform(stream, i, low, high));

    static float[,] Grid(this Setting s, int rows, int columns, int stream)
    {
        var grid = new float[rows, columns];
        Buffer.BlockCopy(s.Floats(grid.Length, stream), 0, grid, 0, grid.Length * sizeof(float));
        return grid;
    }

    static T[] Fill<T>(int count, Func<int, T> element)
    {
        var array = new T[count];
        Parallel.For(0, count, i => array[i] = element(i));
        return array;
    }
}
