using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>Folds items into a state, in parts that are then merged in their order.</summary>
internal interface IReducer<T, A>
{
    /// <summary>Whether the state is a few numbers that the schedules for plain loops may know how to merge.</summary>
    static virtual bool IsSimple => false;

    static virtual int MaxParts => 1 << 20;

    A Start();

    A Add(A state, T item);

    A Merge(A earlier, A later);
}

internal static class Reducer
{
    const int Ways = 32;

    /// <summary>The parts depend only on the length, so a float sum has the same bits on every run.</summary>
    public static A Reduce<S, T, F, A>(S stage, F reducer) where S : IStage<T> where F : IReducer<T, A>
    {
        int length = stage.Length;
        if (F.IsSimple && Spread.Succeeds())
        {
            A state = reducer.Start();
            for (int i = 0; i < length; i++)
            {
                Spread.Reduction();
                if (stage.TryGet(i, out T item)) state = reducer.Add(state, item);
            }
            return state;
        }
        int each = length / F.MaxParts + 1;
        A[] parts = Spread.Buffer<A>(Math.Max(length - 1, 0) / each + 1);
        for (int part = 0; part < parts.Length; part++)
        {
            Spread.Loop();
            A state = reducer.Start();
            for (int i = part * each, end = i + Math.Min(each, length - i); i < end; i++)
                if (stage.TryGet(i, out T item)) state = reducer.Add(state, item);
            parts[part] = state;
        }
        for (int apart = 1; apart < parts.Length; apart *= Ways)
            for (int run = 0, runs = (parts.Length - 1) / (apart * Ways) + 1; run < runs; run++)
            {
                Spread.Loop();
                int first = run * apart * Ways, end = Math.Min(first + apart * Ways, parts.Length);
                A state = parts[first];
                for (int next = first + apart; next < end; next += apart) state = reducer.Merge(state, parts[next]);
                parts[first] = state;
            }
        return parts[0];
    }
}

internal readonly struct Counter<T> : IReducer<T, int>
{
    public static bool IsSimple => true;

    public int Start() => 0;

    public int Add(int state, T item) => state + 1;

    public int Merge(int earlier, int later) => earlier + later;
}

internal record struct Total<W>(W Sum, int Count);

/// <summary>Adds in any order, in a type <typeparamref name="W"/> that cannot overflow, or that throws if it does.</summary>
internal readonly struct Adder<T, W> : IReducer<T, Total<W>> where T : INumber<T> where W : INumber<W>
{
    public static bool IsSimple => typeof(W).IsPrimitive;

    public Total<W> Start() => new(W.Zero, 0);

    public Total<W> Add(Total<W> state, T item) => new(state.Sum + W.CreateTruncating(item), state.Count + 1);

    public Total<W> Merge(Total<W> earlier, Total<W> later) => new(earlier.Sum + later.Sum, earlier.Count + later.Count);
}

/// <summary>A sum with the least and the greatest value that it has had, which tell whether a checked one overflows.</summary>
internal record struct RunningTotal<W>(W Sum, W Least, W Greatest, int Count);

internal readonly struct CheckedAdder<T, W> : IReducer<T, RunningTotal<W>> where T : INumber<T> where W : INumber<W>
{
    public RunningTotal<W> Start() => default;

    public RunningTotal<W> Add(RunningTotal<W> state, T item)
    {
        W term = W.CreateTruncating(item);
        return Merge(state, new(term, term, term, 1));
    }

    public RunningTotal<W> Merge(RunningTotal<W> earlier, RunningTotal<W> later) =>
        new(earlier.Sum + later.Sum, W.Min(earlier.Least, earlier.Sum + later.Least),
            W.Max(earlier.Greatest, earlier.Sum + later.Greatest), earlier.Count + later.Count);
}

/// <summary>A sum of decimals, with a bound on its partial sums and the most digits that a term has after its point.</summary>
internal record struct DecimalTotal(decimal Sum, double Magnitude, int Scale)
{
    /// <summary>Whether the digits of every partial sum fit in a decimal's 96 bits, so that no order of additions rounds.</summary>
    public readonly bool IsExact => Magnitude * Math.Pow(10, Scale) < 7e28;
}

internal readonly struct DecimalAdder : IReducer<decimal, DecimalTotal>
{
    public DecimalTotal Start() => default;

    public DecimalTotal Add(DecimalTotal state, decimal item) => Merge(state, new(item, Math.Abs((double)item), item.Scale));

    // A sum that might overflow is not exact, so it is not needed.
    public DecimalTotal Merge(DecimalTotal earlier, DecimalTotal later) =>
        new(earlier.Magnitude + later.Magnitude < 7e28 ? earlier.Sum + later.Sum : 0, earlier.Magnitude + later.Magnitude,
            Math.Max(earlier.Scale, later.Scale));
}

internal record struct Extreme<T>(T Value, int Count, int NaNs);

/// <summary>The first of the least or the greatest numbers, apart from NaNs.</summary>
internal readonly struct NumberChooser<T>(T worst, bool isMax) : IReducer<T, Extreme<T>> where T : INumber<T>
{
    public static bool IsSimple => true;

    public Extreme<T> Start() => new(worst, 0, 0);

    public Extreme<T> Add(Extreme<T> state, T item) => Merge(state, new(item, 1, T.IsNaN(item) ? 1 : 0));

    public Extreme<T> Merge(Extreme<T> earlier, Extreme<T> later) =>
        new((isMax ? later.Value > earlier.Value : later.Value < earlier.Value) ? later.Value : earlier.Value,
            earlier.Count + later.Count, earlier.NaNs + later.NaNs);
}

internal record struct Best<T, K>(bool Exists, T Item, K Key);

/// <summary>The first item with the least or the greatest key. A null key loses to any other.</summary>
internal readonly struct KeyChooser<T, K>(Func<T, K>? keySelector, IComparer<K>? comparer, bool isMax)
    : IReducer<T, Best<T, K>>
{
    public Best<T, K> Start() => default;

    public Best<T, K> Add(Best<T, K> state, T item) => Merge(state, new(true, item, Keys.Of(item, keySelector)));

    public Best<T, K> Merge(Best<T, K> earlier, Best<T, K> later)
    {
        if (!earlier.Exists || !later.Exists || later.Key == null) return earlier.Exists ? earlier : later;
        if (earlier.Key == null) return later;
        int order = new ComparerOrDefault<K>(comparer).Compare(later.Key, earlier.Key);
        return (isMax ? order > 0 : order < 0) ? later : earlier;
    }
}

/// <summary>PLINQ's <c>Aggregate</c> with no seed.</summary>
internal readonly struct Combiner<T>(Func<T, T, T> combine) : IReducer<T, (bool Exists, T Value)>
{
    public (bool Exists, T Value) Start() => default;

    public (bool Exists, T Value) Add((bool Exists, T Value) state, T item) => Merge(state, (true, item));

    public (bool Exists, T Value) Merge((bool Exists, T Value) earlier, (bool Exists, T Value) later) =>
        earlier.Exists && later.Exists ? (true, combine(earlier.Value, later.Value)) : earlier.Exists ? earlier : later;
}

/// <summary>PLINQ's <c>Aggregate</c> with a seed for each part, or else a factory for those.</summary>
internal readonly struct Accumulator<T, A>(A seed, Func<A>? factory, Func<A, T, A> update, Func<A, A, A> combine)
    : IReducer<T, A>
{
    // Each part may allocate a table.
    public static int MaxParts => typeof(A).IsValueType ? 1 << 20 : 1 << 14;

    public A Start() => factory != null ? factory() : seed;

    public A Add(A state, T item) => update(state, item);

    public A Merge(A earlier, A later) => combine(earlier, later);
}
