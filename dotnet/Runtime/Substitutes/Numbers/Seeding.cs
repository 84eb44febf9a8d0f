namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>The first state of a seeded <see cref="Random"/>, which is Knuth's subtractive generator.</summary>
internal static unsafe class Seeding
{
    const int Lag = 55, Modulus = int.MaxValue;

    /// <summary>nvcc unrolls all of it, which is fast to run and slow to compile, so there is one copy.</summary>
    /// <remarks>The first element of the state is not used.</remarks>
    [HybNoInline]
    public static void Fill(int* state, int seed)
    {
        int earlier = state[Lag] = 161803398 - (seed == int.MinValue ? Modulus : seed < 0 ? -seed : seed), later = 1;
        for (int i = 1; i < Lag; i++) (earlier, later) = (state[21 * i % Lag] = later, Subtract(earlier, later));
        for (int round = 0; round < 4; round++)
            for (int i = 1; i <= Lag; i++) state[i] = Subtract(state[i], state[1 + (i + 30) % Lag]);
    }

    static int Subtract(int left, int right) => left - right < 0 ? left - right + Modulus : left - right;
}
