namespace Bench;

sealed class VectorAdd : Workload
{
    readonly int n;
    readonly Buffer<float> a, b, c;

    public VectorAdd(Setting setting) : base(setting)
    {
        n = Count(28);
        (a, b, c) = (Input(n, 1, -1, 1), Input(n, 2, -1, 1), Output<float>(n));
    }

    public override Row[] Rows()
    {
        Baseline plain = new("addPlain", Strided, c, a, b, n), tuned = new("addTuned", OneThreadEach(n / 4), c, a, b, n / 4);
        return
        [
            new("vector add", Kind.Core, k => k.Add(c.Array, a.Array, b.Array, n), plain, tuned),
            new("  thread indices", Kind.Twin, k => k.AddByIndex(c.Array, a.Array, b.Array, n), plain, tuned, Strided),
        ];
    }

    public override void Reset() => c.Poison();

    public override bool IsCorrect(bool exact)
    {
        float[] got = c.Download();
        return All(n, i => got[i] == a.Host[i] + b.Host[i]);
    }
}

sealed class Particles : Workload
{
    const float Dt = 0.01f;
    readonly int n;
    readonly Buffer<Particle> p;
    readonly Particle[] start;

    public Particles(Setting setting) : base(setting)
    {
        n = Count(25);
        float Field(int i, int field) => Uniform(3, 6L * i + field, -1, 1);
        p = Input(n, i => new Particle
        {
            X = Field(i, 0),
            Y = Field(i, 1),
            Z = Field(i, 2),
            Vx = Field(i, 3),
            Vy = Field(i, 4),
            Vz = Field(i, 5),
        });
        start = [.. p.Host];
    }

    public override Row[] Rows()
    {
        Baseline plain = new("particlesPlain", Strided, p, Dt, n), tuned = new("particlesPlain", OneThreadEach(n), p, Dt, n);
        return
        [
            new("particles", Kind.Core, k => k.Move(p.Array, Dt, n), plain, tuned),
            new("  thread indices", Kind.Twin, k => k.MoveByIndex(p.Array, Dt, n), plain, tuned, Strided),
            new("  Vector3", Kind.Abstraction, k => k.MoveByVector3(p.Array, Dt, n), plain, tuned),
            new("  tuples", Kind.Abstraction, k => k.MoveByTuple(p.Array, Dt, n), plain, tuned),
        ];
    }

    public override void Reset()
    {
        start.CopyTo(p.Host, 0);
        p.Upload();
    }

    public override bool IsCorrect(bool exact)
    {
        Particle[] got = p.Download();
        bool Moved(float to, float from, float speed) => Near(to, from + speed * Dt, exact ? 0 : 2e-7);
        return All(n, i =>
        {
            Particle s = start[i], e = got[i];
            return Moved(e.X, s.X, s.Vx) && Moved(e.Y, s.Y, s.Vy) && Moved(e.Z, s.Z, s.Vz) && (e.Vx, e.Vy, e.Vz) == (s.Vx, s.Vy, s.Vz);
        });
    }
}

sealed class Sobel : Workload
{
    readonly int side;
    readonly Buffer<byte> input, output;
    readonly byte[] want;

    public Sobel(Setting setting) : base(setting)
    {
        side = Side(14);
        // Below 96, so that few outputs saturate.
        input = Input(side * side, i => (byte)(Bits(4, i) % 96));
        output = Output<byte>(side * side);
        want = new byte[side * side];
        Kernels.Sobel(want, input.Host, side, side);
    }

    public override Row[] Rows() =>
    [
        new("sobel", Kind.Core, k => k.Sobel(output.Array, input.Array, side, side),
            new("sobelPlain", Strided2D, output, input, side, side), new("sobelTuned", Strided2D, output, input, side, side)),
    ];

    public override void Reset() => output.Poison();

    public override bool IsCorrect(bool exact) => output.Download().AsSpan().SequenceEqual(want);
}

sealed class Sum : Workload
{
    readonly int n;
    readonly Buffer<int> values, result;
    readonly long want;

    public Sum(Setting setting) : base(setting)
    {
        n = Count(28);
        (values, result) = (Input(n, i => (int)(Bits(5, i) % 8)), Output<int>(1));
        want = Total(n, i => values.Host[i]);
    }

    public override Row[] Rows()
    {
        Baseline plain = new("sumPlain", Strided with { SharedBytes = Block * sizeof(int) }, result, values, n);
        Baseline tuned = new("sumCub", default, result, values, n);
        Func<int, int, int> add = (a, b) => a + b;
        IOperator addition = new Addition();
        Row Variant(string name, Action<dynamic> launch) => new(name, Kind.Abstraction, launch, plain, tuned, Strided);
        return
        [
            new("sum (thread indices)", Kind.Core | Kind.Twin, k => k.Sum(result.Array, values.Array, n), plain, tuned, Strided),
            Variant("  generic struct", k => k.SumByStruct(result.Array, values.Array, n)),
            Variant("  lambda", k => k.SumByLambda(result.Array, values.Array, n)),
            Variant("  host delegate", k => k.SumByDelegate(result.Array, values.Array, n, add)),
            Variant("  interface object", k => k.SumByInterface(result.Array, values.Array, n, addition)),
        ];
    }

    public override void Reset() => result.Zero();

    public override bool IsCorrect(bool exact) => result.Download()[0] == want;
}

sealed class CountPositive : Workload
{
    readonly int n;
    readonly Buffer<float> values;
    readonly Buffer<int> count;
    readonly long want;
    int counter;

    public CountPositive(Setting setting) : base(setting)
    {
        n = Count(28);
        (values, count) = (Input(n, 6, -1, 1), Output<int>(1));
        want = Total(n, i => values.Host[i] > 0 ? 1 : 0);
    }

    public override Row[] Rows()
    {
        Baseline plain = new("countPlain", Strided, count, values, n), tuned = new("countTuned", Strided, count, values, n / 4);
        return
        [
            new("count positive", Kind.Contended, k => k.CountPositive(count.Array, values.Array, n), plain, tuned),
            new("  thread indices", Kind.Twin, k => k.CountPositiveByIndex(ref counter, values.Array, n), plain, tuned, Strided),
        ];
    }

    public override void Reset()
    {
        count.Zero();
        counter = 0;
    }

    // Each kernel adds to one of the two.
    public override bool IsCorrect(bool exact) => count.Download()[0] + counter == want;
}

sealed class Histogram : Workload
{
    readonly int n;
    readonly Buffer<byte> values;
    readonly Buffer<int> bins;
    readonly int[] want = new int[256];

    public Histogram(Setting setting) : base(setting)
    {
        n = Count(28);
        (values, bins) = (Input(n, i => (byte)Bits(7, i)), Output<int>(want.Length));
        foreach (byte value in values.Host) want[value]++;
    }

    public override Row[] Rows() =>
    [
        new("histogram", Kind.Contended, k => k.Histogram(bins.Array, values.Array, n),
            new("histogramPlain", Strided, bins, values, n), new("histogramCub", default, bins, values, n)),
    ];

    public override void Reset() => bins.Zero();

    public override bool IsCorrect(bool exact) => bins.Download().SequenceEqual(want);
}

sealed class MatMul : Workload
{
    readonly int n;
    readonly Buffer<float> a, b, c;

    public MatMul(Setting setting) : base(setting)
    {
        n = Side(12);
        (a, b, c) = (Input(n * n, 8, -1, 1), Input(n * n, 9, -1, 1), Output<float>(n * n));
    }

    public override Row[] Rows()
    {
        Geometry tiled = Strided2D with { SharedBytes = 2 * Tile * Tile * sizeof(float) };
        return
        [
            new("matmul", Kind.Core, k => k.Multiply(c.Array, a.Array, b.Array, n),
                new("matmul<0>", tiled, c, a, b, n), new("matmul<16>", tiled, c, a, b, n), tiled),
        ];
    }

    public override void Reset() => c.Poison();

    // Freivalds' check, which covers every element: C x = A (B x) for a random x, in double.
    public override bool IsCorrect(bool exact)
    {
        double[] Times(float[] matrix, double[] vector)
        {
            double[] product = new double[n];
            Parallel.For(0, n, i =>
            {
                for (int k = 0; k < n; k++) product[i] += matrix[i * n + k] * vector[k];
            });
            return product;
        }
        double[] x = [.. Enumerable.Range(0, n).Select(i => (double)Uniform(10, i, -1, 1))];
        double[] got = Times(c.Download(), x), want = Times(a.Host, Times(b.Host, x));
        return All(n, i => Near(got[i], want[i], 0.02));
    }
}

sealed class BlackScholes : Workload
{
    readonly int n;
    readonly Buffer<float> stock, strike, years, call, put;
    readonly (float Call, float Put)[] want;

    public BlackScholes(Setting setting) : base(setting)
    {
        n = Count(26);
        (stock, strike, years) = (Input(n, 11, 5, 30), Input(n, 12, 1, 100), Input(n, 13, 0.25f, 10));
        (call, put) = (Output<float>(n), Output<float>(n));
        want = new (float, float)[n];
        Parallel.For(0, n, i => want[i] = Price(stock.Host[i], strike.Host[i], years.Host[i]));
    }

    public override Row[] Rows()
    {
        Baseline Plain(string math) => new($"optionsPlain<{math}>", Strided, call, put, stock, strike, years, n);
        Baseline withMath = Plain("double"), tuned = new("optionsTuned", OneThreadEach(n / 4), call, put, stock, strike, years, n / 4);
        return
        [
            // Nothing is tuned in double precision.
            new("black-scholes, Math", Kind.Core,
                k => k.PriceWithMath(call.Array, put.Array, stock.Array, strike.Array, years.Array, n), withMath, withMath),
            new("black-scholes, MathF", Kind.Core,
                k => k.PriceWithMathF(call.Array, put.Array, stock.Array, strike.Array, years.Array, n), Plain("float"), tuned),
        ];
    }

    public override void Reset()
    {
        call.Poison();
        put.Poison();
    }

    public override bool IsCorrect(bool exact)
    {
        float[] calls = call.Download(), puts = put.Download();
        return All(n, i => Near(calls[i], want[i].Call, 1e-4) && Near(puts[i], want[i].Put, 1e-4));
    }

    static (float, float) Price(double stock, double strike, double years)
    {
        const double Rate = 0.02f, Volatility = 0.3f;
        double spread = Volatility * Math.Sqrt(years), discounted = strike * Math.Exp(-Rate * years);
        double d1 = (Math.Log(stock / strike) + (Rate + 0.5 * Volatility * Volatility) * years) / spread;
        double n1 = NormalCdf(d1), n2 = NormalCdf(d1 - spread);
        return ((float)(stock * n1 - discounted * n2), (float)(discounted * (1 - n2) - stock * (1 - n1)));
    }

    static double NormalCdf(double d)
    {
        double k = 1 / (1 + 0.2316419f * Math.Abs(d));
        double tail = 0.39894228f * Math.Exp(-0.5 * d * d) *
            (k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f)))));
        return d > 0 ? 1 - tail : tail;
    }
}

sealed class Mandelbrot : Workload
{
    const int Limit = 512;
    readonly int n;
    readonly float x0, y0, step;
    readonly Buffer<int> steps;
    readonly int[] want;

    public Mandelbrot(Setting setting) : base(setting)
    {
        n = Side(12);
        (x0, y0, step) = (Uniform(14, 0, -2.01f, -2), Uniform(14, 1, -1.51f, -1.5f), 3f / n);
        (steps, want) = (Output<int>(n * n), new int[n * n]);
        Kernels.Mandelbrot(want, n, x0, y0, step, Limit);
    }

    public override Row[] Rows() =>
    [
        new("mandelbrot", Kind.Core, k => k.Mandelbrot(steps.Array, n, x0, y0, step, Limit),
            new("mandelbrotPlain", Strided2D, steps, n, x0, y0, step, Limit),
            new("mandelbrotTuned", Strided2D, steps, n, x0, y0, step, Limit)),
    ];

    public override void Reset() => steps.Poison();

    // The map is chaotic, so fused multiply-adds change a few counts near the set's edge.
    public override bool IsCorrect(bool exact)
    {
        int[] got = steps.Download();
        return All(n * n, i => got[i] >= 0) && Total(n * n, i => got[i] == want[i] ? 0 : 1) <= (exact ? 0 : n * n / 200);
    }
}

sealed class NBody : Workload
{
    const float Softening = 0.01f;
    readonly int n;
    readonly Buffer<Body> bodies, accelerations;

    public NBody(Setting setting) : base(setting)
    {
        n = Side(17);
        bodies = Input(n, i => new Body
        {
            X = Uniform(15, i, -1, 1),
            Y = Uniform(16, i, -1, 1),
            Z = Uniform(17, i, -1, 1),
            Mass = Uniform(18, i, 0, 2) / n,
        });
        accelerations = Output<Body>(n);
    }

    public override Row[] Rows()
    {
        Geometry tiled = OneThreadEach(n) with { SharedBytes = Block * 4 * sizeof(float) };
        return
        [
            new("n-body", Kind.Core, k => k.Accelerate(accelerations.Array, bodies.Array, Softening, n),
                new("nbody<0>", tiled, accelerations, bodies, Softening, n),
                new("nbody<256>", tiled, accelerations, bodies, Softening, n), tiled),
        ];
    }

    public override void Reset() => accelerations.Poison();

    // Every body must be written, and one in 61 is recomputed in double.
    public override bool IsCorrect(bool exact)
    {
        Body[] all = accelerations.Download();
        return All(n, i =>
        {
            Body got = all[i], me = bodies.Host[i];
            if (i % 61 != 0) return float.IsFinite(got.X + got.Y + got.Z);
            double x = 0, y = 0, z = 0;
            foreach (Body other in bodies.Host)
            {
                double dx = other.X - me.X, dy = other.Y - me.Y, dz = other.Z - me.Z;
                double square = dx * dx + dy * dy + dz * dz + Softening, pull = other.Mass / (square * Math.Sqrt(square));
                (x, y, z) = (x + dx * pull, y + dy * pull, z + dz * pull);
            }
            return Near(got.X, x, 1e-4) && Near(got.Y, y, 1e-4) && Near(got.Z, z, 1e-4);
        });
    }
}

/// <summary>A matrix in compressed rows of 8 to 56 entries, within 2,048 columns of the diagonal.</summary>
sealed class Spmv : Workload
{
    readonly int n;
    readonly Buffer<int> start, column;
    readonly Buffer<float> value, x, y;

    public Spmv(Setting setting) : base(setting)
    {
        n = Count(21);
        start = Output<int>(n + 1);
        int[] starts = start.Host;
        for (int row = 0; row < n; row++) starts[row + 1] = starts[row] + 8 + (int)(Bits(19, row) % 49);
        start.Upload();

        column = Output<int>(starts[n]);
        Parallel.For(0, n, row =>
        {
            for (int k = starts[row]; k < starts[row + 1]; k++) column.Host[k] = (row - 2048 + (int)(Bits(22, k) % 4096)) & (n - 1);
            column.Host.AsSpan(starts[row]..starts[row + 1]).Sort();
        });
        column.Upload();
        (value, x, y) = (Input(starts[n], 20, -1, 1), Input(n, 21, -1, 1), Output<float>(n));
    }

    public override Row[] Rows()
    {
        Baseline plain = new("spmvPlain", Strided, y, start, column, value, x, n);
        Baseline tuned = new("spmvTuned", Strided, y, start, column, value, x, n);
        return
        [
            new("spmv", Kind.Core, k => k.Spmv(y.Array, start.Array, column.Array, value.Array, x.Array, n), plain, tuned),
            new("  Span", Kind.Abstraction, k => k.SpmvBySpan(y.Array, start.Array, column.Array, value.Array, x.Array, n), plain, tuned),
        ];
    }

    public override void Reset() => y.Poison();

    public override bool IsCorrect(bool exact)
    {
        float[] got = y.Download();
        return All(n, row =>
        {
            double sum = 0;
            for (int k = start.Host[row]; k < start.Host[row + 1]; k++) sum += (double)value.Host[k] * x.Host[column.Host[k]];
            return Near(got[row], sum, 2e-5);
        });
    }
}
