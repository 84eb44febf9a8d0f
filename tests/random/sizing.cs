// How the host chooses the sizes n, m, p and g for a launch of a nest.
using System;
using System.Linq;

public enum Proportions { Wide, Tall, Long, Any, Tiny, Empty, Large }

/// <param name="levels">For each level of the nest, which of the sizes its loop runs over.</param>
public class Sizing(int[] levels)
{
    const int MostIterations = 12_000;
    static readonly int[] Sizes = [1, 2, 3, 4, 5, 7, 8, 13, 16, 31, 32, 33, 64, 67, 130, 259];

    protected readonly int[] Levels = levels;

    public virtual int MaxRadius => 0;

    protected long Iterations(int[] sizes) => Levels.Aggregate(1L, (count, size) => count * sizes[size]);

    /// <summary>Null to leave this launch out.</summary>
    public virtual int[]? Choose(Random random, Proportions proportions, bool isOnGpu)
    {
        if (proportions is Proportions.Large or Proportions.Tiny) return null;
        int[] sizes = [.. random.GetItems(Sizes, 3), 1];
        // One size is spared, so that each loop is sometimes long.
        int spared = random.Next(3);
        while (Iterations(sizes) > MostIterations)
        {
            int victim = random.Next(3);
            if (victim != spared || random.Next(6) == 0) sizes[victim] = (sizes[victim] + 1) / 2;
        }
        if (proportions == Proportions.Empty) sizes[Levels[random.Next(Levels.Length)]] = 0;
        return sizes;
    }
}

/// <summary>
/// Sizes on both sides of the schedules' thresholds and chunks, which are powers of two or three times one.
/// <c>Demands</c>, in nest/shape/mod.rs, explains the parameters.
/// </summary>
/// <param name="constants">For each size, the constant that the kernel has for it, or 0.</param>
/// <param name="isAlwaysLarge">Whether to spend the seconds that the large launch takes on the CPU.</param>
public sealed class EdgeSizing(int[] levels, int[] constants, int work, int least, int radius, int[] large, bool isAlwaysLarge) : Sizing(levels)
{
    const int Batch = 3, MostWork = 60_000, MostTallWork = 150_000, MostLargeWork = 50_000_000;

    static readonly int[] Channels = [3, 4, 3, 4, 4, 3, 2, 5, 3, 4, 3];
    int launches;

    public override int MaxRadius => radius;

    /// <summary>Near one of those numbers, and at most one more than <paramref name="most"/>.</summary>
    static int EdgeBelow(Random random, int most)
    {
        int power = 1 << int.Log2(Math.Max(most, 1)), edge = power + power / 2 <= most && random.Next(2) == 0 ? power + power / 2 : power;
        return Math.Max(random.Next(6) switch { 0 => edge - 1, 1 or 2 => edge, 3 => edge + 1, _ => random.Next(edge, Math.Max(most, edge) + 1) }, 1);
    }

    public override int[]? Choose(Random random, Proportions proportions, bool isOnGpu)
    {
        bool isLarge = proportions == Proportions.Large;
#if DEBUG
        if (isLarge && !isOnGpu) return null;
#endif
        if (isLarge && !isAlwaysLarge && !(isOnGpu && random.Next(3) == 0)) return null;
        if (proportions == Proportions.Tiny && least == 0) return null;
        int[] starts = proportions switch
        {
            Proportions.Wide => [31, 32, 33, 33, 33, 34, 35, 36],
            Proportions.Tall => [15, 16, 16, 17, 17, 18],
            Proportions.Tiny => [1, 2, 3, 20],
            _ => [1, 2, 3, 4, 5, 9, 17, 19],
        };
        int[] sizes = isLarge ? [.. large] : [.. random.GetItems(starts, 3), random.Next(1, 4)];
        if (proportions == Proportions.Wide) sizes[2] = random.GetItems([7, 8, 15, 16, 16, 16, 17, 17, 24], 1)[0];
        if (proportions == Proportions.Wide && random.Next(5) == 0) sizes[1] = sizes[2] = sizes[0];
        int[] free = [.. Enumerable.Range(0, Batch).Where(size => constants[size] == 0)];
        if (radius > 0 && Levels[^1] == 2 && free.Contains(2)) (sizes[2], free) = (Channels[launches++ % Channels.Length], [0, 1]);
        // A patch of bytes is 16 columns wide.
        if (radius > 0 && proportions == Proportions.Wide && random.Next(3) > 0) (sizes[0], sizes[1]) = (sizes[0] / 2 + 2, sizes[1] * 4 + random.Next(4));
        for (int size = 0; size < sizes.Length; size++) sizes[size] = constants[size] > 0 ? constants[size] : sizes[size];

        // A size that no level has still costs something, as the rows of a sparse matrix do.
        long Work() => Iterations(sizes) * work + free.Except(Levels).Sum(size => sizes[size] * 16L);
        int most = isLarge ? MostLargeWork : proportions == Proportions.Tall ? MostTallWork : MostWork;
        if (isOnGpu && proportions is Proportions.Tall or Proportions.Long) most *= random.Next(1, 12);
        for (int attempt = 0; attempt < 20 && Work() > most; attempt++)
        {
            int victim = free[random.Next(free.Length)];
            sizes[victim] = (sizes[victim] + 1) * 2 / 3;
        }

        void Grow(int size, int shortfall)
        {
            if (!free.Contains(size)) return;
            long room = Levels.Contains(size) ? most * (long)sizes[size] / Work() : most / 32;
            sizes[size] = Math.Max(sizes[size], EdgeBelow(random, (int)(room >> shortfall)));
        }
        if (proportions == Proportions.Tall) Grow(0, 0);
        if (proportions == Proportions.Long) Grow(Levels[^1], random.Next(3));
        if (proportions is Proportions.Wide or Proportions.Any)
            foreach (int size in random.GetItems(free, 3)) Grow(size, random.Next(5));
        foreach (int size in free.Where(_ => proportions != Proportions.Tiny)) sizes[size] = Math.Max(sizes[size], least);
        int emptied = Levels[random.Next(Levels.Length)];
        if (proportions == Proportions.Empty && constants[emptied] == 0) sizes[emptied] = 0;
        return sizes;
    }
}
