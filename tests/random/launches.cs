// Runs a random nest on several inputs, and compares it with .NET.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using Fixtures;
using Hybridizer.Runtime.CUDAImports;
using static Placements;

public static class Nests
{
    enum Trouble { None, Overlap, Exception, ShortArray, NullArray, BadNumber, TooSmall }

    static readonly (Proportions, Trouble)[] Launches =
    [
        (Proportions.Wide, Trouble.None), (Proportions.Tall, Trouble.None), (Proportions.Long, Trouble.None),
        (Proportions.Empty, Trouble.None), (Proportions.Wide, Trouble.Overlap), (Proportions.Wide, Trouble.Overlap),
        (Proportions.Any, Trouble.Overlap), (Proportions.Any, Trouble.Overlap), (Proportions.Wide, Trouble.Exception),
        (Proportions.Wide, Trouble.ShortArray), (Proportions.Wide, Trouble.NullArray), (Proportions.Wide, Trouble.BadNumber),
        (Proportions.Tiny, Trouble.TooSmall), (Proportions.Large, Trouble.None),
    ];
    static bool? checksIndices;

    /// <summary>
    /// Compares a nest with .NET on several inputs. Some have arrays that overlap, and odd strides, as far as that adds
    /// no race, and some may fault.
    /// </summary>
    public static void Check(Check check, string name, int seed, Sizing sizing, Operand[] operands, Action<dynamic, dynamic[]> launch) => check.Run(name, () =>
    {
        checksIndices ??= Fixtures.Check.Thrown(() => check.Wrapped.ReadPastSpan(new int[2], 1)) is not null;
        MethodInfo managed = typeof(Kernels).GetMethod(name)!;
        bool reassociates = managed.IsDefined(typeof(FloatModeAttribute));
        string[] takes = [.. managed.GetParameters().Select(parameter => parameter.Name!)];
        // A sanitizer is as slow as the CPU.
        bool isOnGpu = check.Flavor == "CUDA" && Environment.GetEnvironmentVariable("SANITIZE") is null;
        var random = new Random(seed);
        // After the usual launches, a window has one for each radius.
        bool hasWindow = takes.Contains("radius") || takes.Contains("width");
        for (int round = 0; round < Launches.Length + (hasWindow ? sizing.MaxRadius : 0); round++)
        {
            var (proportions, trouble) = Launches[round < Launches.Length ? round : 0];
            int width = round < Launches.Length ? random.Next(2 * sizing.MaxRadius + 2) : 2 * (round - Launches.Length) + 3;
            if (trouble > Trouble.Exception && !checksIndices.Value) continue;
            if (trouble == Trouble.BadNumber && !takes.Contains("pole") && !takes.Contains("picks")) continue;
            if (sizing.Choose(random, proportions, isOnGpu) is not { } sizes) continue;
            Placement[] placements = [.. operands.Select(operand => Place(random, operand, sizes, isPadded: round > 0))];
            if (trouble is Trouble.Overlap or Trouble.Exception && !reassociates) placements = Entangle(random, placements);
            Dictionary<string, object> extras = Extras(random, sizes, width, trouble);
            string[] used = [.. takes.Where(extras.ContainsKey)];

            var owners = placements.SelectMany(placement => placement.Blocks.Select(block => (block, placement))).ToLookup(use => use.block, use => use.placement);
            if (trouble == Trouble.BadNumber && takes.Contains("pole")) (extras["pole"], extras["stop"]) = (random.Next(30), random.Next(30));
            else if (trouble == Trouble.BadNumber) ((int[])extras["picks"])[random.Next(sizes[1])] = int.MaxValue;
            // Any operand, and then any of its rows.
            Block[] victims = placements[random.Next(placements.Length)].Blocks;
            Block? victim = victims.Length > 0 ? victims[random.Next(victims.Length)] : null;
            var values = reassociates ? Values.Ties : proportions == Proportions.Large ? Values.Ordinary : (Values)Math.Max(random.Next(-2, 3), 0);
            Dictionary<Block, Array> want = owners.ToDictionary(uses => uses.Key, uses =>
            {
                int[] lengths = uses.Select(use => use.Lengths).MaxBy(lengths => lengths[0])!;
                if (uses.Key == victim && trouble == Trouble.ShortArray) lengths[^1] = Math.Max(lengths[^1] - random.Next(1, 3), 0);
                return uses.First().Operand.Make(lengths, random, values);
            });
            Dictionary<Block, Array> got = want.ToDictionary(pair => pair.Key, pair => (Array)pair.Value.Clone());
            if (victim is not null && trouble == Trouble.NullArray) got[victim] = want[victim] = null!;
            // Sometimes too many to be gathered in shared memory.
            int[] wantedTotals = new int[proportions == Proportions.Long ? 70_000 : 5], totals = [.. wantedTotals];
            object[] Arguments(Dictionary<Block, Array> arrays, int[] totals) =>
            [
                .. used.Select(extra => extra == "totals" ? totals : extras[extra]),
                .. placements.SelectMany(placement => placement.Operand.Arguments(placement, arrays)),
            ];

            string numbers = string.Join(", ", used.Where(extra => extras[extra] is int).Select(extra => $"{extra} {extras[extra]}"));
            string input = $"launch {round} ({numbers}; {values}; {string.Join("; ", placements.AsEnumerable())})";
            Exception? wanted = Fixtures.Check.Thrown(() => managed.Invoke(null, BindingFlags.DoNotWrapExceptions, null, Arguments(want, wantedTotals), null));
            Exception? thrown = Fixtures.Check.Thrown(() => launch(check.Wrapped, Arguments(got, totals)));
            check.That(wanted is null || trouble >= Trouble.Exception, $"the generator is right, but .NET threw {wanted} in {input}");
            // One point may miss a span's start, and another an element in it.
            bool isEither = trouble == Trouble.TooSmall && new[] { thrown, wanted }.All(error => error is IndexOutOfRangeException or ArgumentOutOfRangeException);
            check.That(isEither || thrown?.GetType() == wanted?.GetType(), $"{thrown?.ToString() ?? "no exception"} is {wanted?.GetType().Name ?? "none"} in {input}");
            // After a fault, .NET does not say which other iterations ran.
            if (wanted is not null || thrown is not null) continue;
            check.Equal(totals[..4], wantedTotals[..4], $"in {input}, totals");
            foreach (var uses in owners.Where(uses => want[uses.Key] is not null))
            {
                Operand operand = uses.First().Operand;
                if (operand.Bytes(got[uses.Key]).SequenceEqual(operand.Bytes(want[uses.Key]))) continue;
                // This allows for the bits of a NaN.
                check.Equal(got[uses.Key], want[uses.Key], $"in {input}, operand {Array.IndexOf(placements, uses.First())}");
            }
        }
    });

    /// <summary>What a kernel may take besides its operands, by the parameter's name.</summary>
    static Dictionary<string, object> Extras(Random random, int[] sizes, int width, Trouble trouble)
    {
        // Sparse rows of very different lengths: most begin in one half of the terms.
        int[] starts = Data.Make(sizes[0] + 1, () => random.Next(random.Next(sizes[0] / 3 + 2) == 0 ? sizes[1] + 1 : sizes[1] / 2 + 1));
        Array.Sort(starts);
        return new()
        {
            ["n"] = sizes[0], ["m"] = sizes[1], ["p"] = sizes[2], ["g"] = sizes[3],
            ["step"] = random.Next(1, 4),
            ["stop"] = trouble == Trouble.Exception ? random.Next(Math.Min(sizes.Max(), 40)) : -1,
            ["pole"] = -1,
            ["origin"] = random.GetItems([0, 7, -20, int.MinValue + 9, int.MaxValue - Math.Max(sizes.Max(), 9) - 1], 1)[0],
            ["radius"] = width / 2,
            ["width"] = width,
            ["starts"] = starts,
            ["lengths"] = Data.Make(sizes[0], () => random.Next(sizes[1] + 1)),
            ["picks"] = Data.Make(sizes[1], () => random.Next(sizes[3])),
            ["totals"] = new int[4],
        };
    }
}
