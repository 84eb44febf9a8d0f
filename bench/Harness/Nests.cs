using System.Numerics;

namespace Bench;

/// <summary>The sizes and data of the loop nests and programs. A size is given for a GPU, then for <c>--small</c>.</summary>
static class Nests
{
    static readonly Nest[] Round =
    [
        new("matmul:rows", Kind.Nest, 2, (k, a) => k.MatMul(a[0], a[1], a[2], a[3], a[4], a[5]), s => s.Product(s.ProductSizes()))
        {
            Sizes = a => a[3..],
            Twins = Twins.Tuned | Twins.Library,
            HasOdd = true,
            Spellings =
            [
                new("i-k-j", (k, a) => k.MatMulByRows(a[0], a[1], a[2], a[3], a[4], a[5])),
                new("Matrix class", (k, a) =>
                    k.MatMulByClass(new Matrix(a[0], a[3], a[4]), new Matrix(a[1], a[4], a[5]), new Matrix(a[2], a[3], a[5])))
                { Timing = Timing.KernelDuration },
            ],
        },
        new("matmul:2d", Kind.Nest, 2, (k, a) => k.MatMulGrid(a[0], a[1], a[2]), s =>
        {
            var (rows, inner, columns) = s.ProductSizes();
            return [s.Grid(rows, inner, 1), s.Grid(inner, columns, 2), new float[rows, columns], rows, inner, columns];
        })
        {
            Sizes = a => a[3..],
            Twins = Twins.Tuned | Twins.Library,
            Timing = Timing.KernelDuration,
            Spellings = [new("nested, a helper", (k, a) => k.MatMulGridNested(a[0], a[1], a[2])) { Timing = Timing.KernelDuration }],
        },
        new("kmeans", Kind.Nest, 2, (k, a) => k.AssignClusters(a[0], a[1], a[2], a[3], a[4], a[5]), s =>
        {
            int points = s.Count(500_000, 500), clusters = s.Fixed(200), dims = s.Fixed(32);
            return [s.Floats(points * dims, 1), s.Floats(clusters * dims, 2), new int[points], points, clusters, dims];
        })
        {
            Sizes = a => a[3..],
            HasOdd = true,
            Spellings = [new("spans, helpers", (k, a) => k.AssignClustersBySpan(a[0], a[1], a[2], a[5]))],
        },
        new("convolve", Kind.Nest, 2, (k, a) => k.Convolve(a[0], a[1], a[2], a[3], a[4], a[5]), s =>
        {
            int side = s.Side(4000, 50);
            return [s.Floats(side * side, 1), s.Floats(49, 2), new float[side * side], side, side, 3];
        })
        {
            Sizes = a => [a[3], a[4], 49],
            HasOdd = true,
            Spellings = [new("flat, running tap", (k, a) => k.ConvolveByPixel(a[0], a[1], a[2], a[3], a[4], a[5]))],
        },
        new("matvec", Kind.Nest, 2, (k, a) => k.MatVec(a[0], a[1], a[2], a[3], a[4]), s => s.MatVec(s.Side(8000, 90), s.Side(8000, 90)))
        {
            Sizes = a => a[3..],
            Twins = Twins.Tuned | Twins.AnyOrder | Twins.Library,
            HasOdd = true,
            Spellings = [new("foreach, in output", (k, a) => k.MatVecByForeach(a[0], a[1], a[2]))],
        },
        new("softmax", Kind.Nest, 1, (k, a) => k.Softmax(a[0], a[1], a[2], a[3]), s =>
        {
            int samples = s.Side(32_000, 40), classes = s.Side(1000, 100);
            return [s.Floats(samples * classes, 1, -2, 2), new float[samples * classes], samples, classes];
        })
        {
            Twins = Twins.Tuned | Twins.AnyOrder,
            IsTranscendental = true,
            HasOdd = true,
            Spellings = [new("spans, foreach", (k, a) => k.SoftmaxBySpan(a[0], a[1], a[3]))],
        },
        new("spmv:ragged", Kind.Nest, 4, (k, a) => k.SparseMatVec(a[0], a[1], a[2], a[3], a[4]), RaggedMatrix)
        {
            Sizes = a => [a[6]],
            Twins = Twins.Tuned | Twins.Library,
            Spellings = [new("struct, while", (k, a) => k.SparseMatVecByStruct(a[0], a[1], a[2], a[3], a[4]))],
        },
        new("sobel:rows", Kind.Nest, 1, (k, a) => k.SobelRows(a[0], a[1], a[2], a[3]), s =>
        {
            int width = s.Side(12_000, 64), height = s.Side(8000, 40);
            return [Fill(width * height, i => (byte)s.Uniform(1, i, 0, 100)), new byte[width * height], width, height];
        })
        {
            HasOdd = true,
            Spellings = [new("a span for each row", (k, a) => k.SobelBySpan(a[0], a[1], a[2], a[3]))],
        },
        new("stencil3d", Kind.Nest, 1, (k, a) => k.Diffuse(a[0], a[1], a[2], a[3]), s =>
        {
            int n = s.Side(400, 12);
            return [s.Floats(n * n * n, 1), new float[n * n * n], n, 0.1f];
        })
        {
            HasOdd = true,
            Spellings = [new("nested, x first", (k, a) => k.DiffuseNested(a[0], a[1], a[2], a[3]))],
        },
        new("asian", Kind.Nest, 0, (k, a) => k.AsianOption(a[0], a[1], a[2], a[3], a[4], a[5]), s =>
        {
            int paths = s.Count(1_000_000, 300);
            return [new double[paths], 100, 100.0, 100.0, 0.03, 0.2, paths];
        })
        {
            Sizes = a => [a[1], a[6]],
            Twins = Twins.None,
            IsTranscendental = true,
            Spellings = [new("class, counts down", (k, a) => k.AsianOptionByClass(a[0], a[1], a[2], a[3], a[4], a[5]))],
        },

        new("batch", Kind.Shape, 2, (k, a) => k.MatMulBatch(a[0], a[1], a[2], a[3], a[4]), s =>
        {
            int count = s.Count(1_000_000, 100);
            return [s.Floats(count * 16, 1), s.Floats(count * 16, 2), new float[count * 16], count, 4];
        })
        { Sizes = a => [a[3], 64], Twins = Twins.None },
        new("thin", Kind.Shape, 2, (k, a) => k.MatMul(a[0], a[1], a[2], a[3], a[4], a[5]), s => s.Product((s.Count(1_000_000, 300), 32, 8)))
        { Sizes = a => a[3..], Twins = Twins.Library },
        new("transposed", Kind.Shape, 2, (k, a) => k.MatMulTransposed(a[0], a[1], a[2], a[3], a[4], a[5]), s =>
        {
            int rows = s.Side(2000, 70), inner = s.Side(500, 50), columns = s.Side(2000, 60);
            return [s.Doubles(rows * inner, 1), s.Doubles(columns * inner, 2), new double[rows * columns], rows, inner, columns];
        })
        { Sizes = a => a[3..] },
        new("forces", Kind.Shape, 1, (k, a) => k.Forces(a[0], a[1], a[2]), s =>
        {
            int count = s.Side(32_000, 200);
            float Field(int stream, int i) => s.Uniform(stream, i, 0, 1);
            Body[] bodies = Fill(count, i => new Body { X = Field(1, i), Y = Field(2, i), Z = Field(3, i), Mass = Field(4, i) });
            return [bodies, new Vector3[count], 0.01f, count];
        })
        { Sizes = a => [a[3], a[3]], Twins = Twins.None },
        new("columns", Kind.Shape, 1, (k, a) => k.ColumnSums(a[0], a[1], a[2], a[3]), s =>
        {
            int rows = s.Side(8000, 90), columns = s.Side(4000, 50);
            return [s.Floats(rows * columns, 1), new float[columns], rows, columns];
        })
        { Sizes = a => a[2..], HasOdd = true },
        new("long", Kind.Shape, 2, (k, a) => k.MatVec(a[0], a[1], a[2], a[3], a[4]), s => s.MatVec(64, s.Count(400_000, 3000)))
        { Sizes = a => a[3..], Twins = Twins.Tuned | Twins.AnyOrder },
        new("argmax", Kind.Shape, 1, (k, a) => k.RowArgMax(a[0], a[1], a[2], a[3]), s =>
        {
            int rows = s.Side(32_000, 40), columns = s.Side(1000, 100);
            return [Fill(rows * columns, i => (int)s.Uniform(1, i, -1000, 1000)), new int[rows], rows, columns];
        })
        { Sizes = a => a[2..] },
        new("transpose", Kind.Shape, 1, (k, a) => k.Transpose(a[0], a[1], a[2], a[3]), s =>
        {
            int rows = s.Side(6000, 70), columns = s.Side(4000, 40);
            return [s.Floats(rows * columns, 1), new float[rows * columns], rows, columns];
        })
        { HasOdd = true },
        new("blur", Kind.Shape, 1, (k, a) => k.BlurRgb(a[0], a[1], a[2], a[3]), s =>
        {
            int width = s.Side(6000, 64), height = s.Side(4000, 40);
            return [Fill(3 * width * height, i => (byte)s.Bits(1, i)), new byte[3 * width * height], width, height];
        })
        { Twins = Twins.None, HasOdd = true },
        new("torus", Kind.Shape, 1, (k, a) => k.DiffuseOnTorus(a[0], a[1], a[2], a[3], a[4]), s =>
        {
            int width = s.Side(6000, 64), height = s.Side(4000, 40);
            return [s.Floats(width * height, 1), new float[width * height], width, height, 0.1f];
        })
        { Twins = Twins.None, HasOdd = true },

        Jacobi("jacobi:small", s => (s.Side(256, 16), s.Count(1000, 8))),
        Jacobi("jacobi:large", s => (s.Side(4000, 40), 20)),
        new("flood", Kind.Program, 0, (k, a) => k.Flood(a[0], a[1], a[2]), s =>
        {
            int n = s.Side(256, 16);
            return [new int[n * n], new int[n * n], n];
        })
        { Sizes = a => [a[2], a[2], 2 * (int)a[2]], Twins = Twins.Graph },
        ConjugateGradient("cg:small", s => (s.Side(64, 12), s.Side(50, 5))),
        ConjugateGradient("cg:large", s => (s.Side(512, 20), 10)),
        Chain("chain:small", s => s.Count(50_000, 100)),
        Chain("chain:large", s => s.Count(16_000_000, 5000)),
        new("jagged", Kind.Program, 0, (k, a) => k.NormalizeRows(a[0]), s =>
        {
            int vectors = s.Count(50_000, 50), features = 384;
            return [s.Floats(vectors * features, 1, -0.5f, 0.5f).Chunk(features).ToArray(), vectors, features];
        })
        { Timing = Timing.WholeCall },
        new("blend", Kind.Program, 2, (k, a) => k.Blend(a[0], a[1], a[2], a[3]), s =>
        {
            int n = s.Count(32_000_000, 1000);
            return [s.Floats(n, 1), s.Floats(n, 2), new float[n], 0.3f, n];
        })
        { Timing = Timing.WholeCall },
    ];

    /// <summary>A nest with odd sizes comes right after the same nest with round ones.</summary>
    public static IEnumerable<Nest> All => Round.SelectMany(nest => nest.HasOdd ? new[] { nest, nest.WithOddSizes() } : [nest]);

    static (int, int, int) ProductSizes(this Setting s) => (s.Side(4000, 70), s.Side(1000, 50), s.Side(1000, 60));

    static object[] Product(this Setting s, (int Rows, int Inner, int Columns) sizes)
    {
        var (rows, inner, columns) = sizes;
        return [s.Floats(rows * inner, 1), s.Floats(inner * columns, 2), new float[rows * columns], rows, inner, columns];
    }

    static object[] MatVec(this Setting s, int rows, int columns) =>
        [s.Floats(rows * columns, 1), s.Floats(columns, 2), new float[rows], rows, columns];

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
        return [start, columns, s.Floats(columns.Length, 1), s.Floats(rows, 2), new float[rows], rows, columns.Length];
    }

    static Nest Jacobi(string name, Func<Setting, (int Side, int Steps)> sizes) =>
        new(name, Kind.Program, 0, (k, a) => k.Jacobi(a[0], a[1], a[2], a[3], a[4]), s =>
        {
            var (n, steps) = sizes(s);
            bool OnBorder(int i) => i < n || i >= n * n - n || i % n == 0 || i % n == n - 1;
            return [Fill(n * n, i => OnBorder(i) ? 0 : s.Uniform(1, i, 0, 1)), new float[n * n], s.Floats(n * n, 2), n, steps];
        })
        { Sizes = a => [a[3], a[3], a[4]], Twins = Twins.Tuned | Twins.Graph };

    static Nest ConjugateGradient(string name, Func<Setting, (int Side, int Iterations)> sizes) =>
        new(name, Kind.Program, 0, (k, a) => k.ConjugateGradient(a[0], a[1], a[2], a[3], a[4], a[5], a[6]), s =>
        {
            var (side, iterations) = sizes(s);
            int n = side * side;
            double[] b = Fill(n, i => (double)s.Uniform(1, i, 0, 1));
            return [new double[n], b, new double[n], new double[n], new double[n], side, iterations];
        })
        { Sizes = a => [a[5], a[5], a[6]], Twins = Twins.Tuned | Twins.AnyOrder };

    static Nest Chain(string name, Func<Setting, int> length) =>
        new(name, Kind.Program, 1, (k, a) => k.Chain(a[0], a[1], a[2], a[3]),
            s => [s.Floats(length(s), 1), new float[length(s)], 1.5f, 0.25f, length(s)]);

    static int Fixed(this Setting s, int size) => s.IsOdd ? size + 1 : size;

    static int Count(this Setting s, int full, int tiny) => s.Fixed(s.Shrink == Setting.Tiny ? tiny : full >> s.Shrink);

    static int Side(this Setting s, int full, int tiny) => s.Fixed(s.Shrink == Setting.Tiny ? tiny : full >> s.Shrink / 2);

    static double[] Doubles(this Setting s, int count, int stream) => Fill(count, i => s.Uniform(stream, i, -1, 1) / 3.0);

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
