using System.Numerics;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>A flag for each position, and a scan that tells how many are set before any.</summary>
/// <remarks>
/// The counts form a tree, whose levels lie end to end. Each node has the count of its earlier siblings, so a position
/// adds up one node of each level, and no launch has to carry the sums back down.
/// </remarks>
internal readonly struct Marks
{
    const int WordBits = 6, SiblingBits = 5, Siblings = 1 << SiblingBits;

    /// <summary>A byte for each flag, since neighbouring threads set them, and the same as bits.</summary>
    readonly ulong[] bytes, words;
    readonly int[] counts;

    public Marks(int length)
    {
        int count = (length >> WordBits) + 1;
        bytes = new ulong[8 * count];
        words = Spread.Buffer<ulong>(count);
        counts = Spread.Buffer<int>(count + count / (Siblings - 1) + 8);
    }

    public void Set(int position, bool value) => Unsafe.Add(ref Unsafe.As<ulong, bool>(ref bytes[0]), position) = value;

    /// <summary>Gives how many are set. It must come between setting the flags and asking about them.</summary>
    public int Scan()
    {
        for (int word = 0; word < words.Length; word++)
        {
            Spread.Loop();
            ulong bits = 0;
            // The product gathers the lowest bit of each byte in its highest byte.
            for (int part = 0; part < 8; part++) bits |= bytes[8 * word + part] * 0x0102040810204080 >> 56 << 8 * part;
            (words[word], counts[word]) = (bits, BitOperations.PopCount(bits));
        }
        int level = 0;
        for (int nodes = words.Length; nodes > 1; level += nodes, nodes = Parents(nodes))
            for (int parent = 0, parents = Parents(nodes); parent < parents; parent++)
            {
                Spread.Loop();
                int first = level + parent * Siblings, end = Math.Min(first + Siblings, level + nodes), sum = 0;
                for (int node = first; node < end; node++) (counts[node], sum) = (sum, sum + counts[node]);
                counts[level + nodes + parent] = sum;
            }
        return counts[level];
    }

    public bool IsSet(int position) => (words[position >> WordBits] >> position & 1) != 0;

    /// <summary>The position may be the length.</summary>
    public int Before(int position)
    {
        int node = position >> WordBits, sum = BitOperations.PopCount(words[node] & (1ul << position) - 1);
        for (int level = 0, nodes = words.Length; nodes > 1; level += nodes, nodes = Parents(nodes), node >>= SiblingBits)
            sum += counts[level + node];
        return sum;
    }

    static int Parents(int nodes) => nodes + Siblings - 1 >> SiblingBits;
}
