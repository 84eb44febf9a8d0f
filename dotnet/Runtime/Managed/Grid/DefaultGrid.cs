using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The grid of a kernel that is launched with none, by the rules of src/plan/cover. That solves the kernel's tests, such as
/// <c>i &lt; n</c>, when it is compiled. Here the arguments are known, so a search finds the first block from which on no
/// thread gets further than in the very last block that a grid can have.
/// </summary>
internal sealed class DefaultGrid(MethodInfo kernel)
{
    /// <summary>Where any number will do. A thread that waits costs a hundred times as much as one that does not.</summary>
    const int UsualBlocks = 128, UsualBlocksThatWait = 8;
    /// <summary>Where the right number is not known: about what a large GPU would have.</summary>
    const int BlocksWithoutBound = 2048;

    /// <summary>The last answer for each axis, which is usually the next.</summary>
    readonly int[] recent = new int[3];

    /// <summary>With no <paramref name="arguments"/>, it gives the usual grid.</summary>
    public dim3 For(object?[]? arguments, dim3 block, CodeTraits traits)
    {
        bool waits = traits.HasFlag(CodeTraits.Syncs), loops = traits.HasFlag(CodeTraits.Loops);
        bool usesX = loops || traits.HasFlag(CodeTraits.GridX), usesY = traits.HasFlag(CodeTraits.GridY);
        int[] Spread(int blocks) => usesX && usesY && Geometry.Spread(blocks, isFlat: false) is var both
            ? [both.x, both.y, 1]
            : [usesX ? blocks : 1, usesY ? blocks : 1, 1];

        int[] grid = Spread(waits ? UsualBlocksThatWait : UsualBlocks);
        for (int axis = 0; arguments != null && axis < (traits.HasFlag(CodeTraits.TwoDimensional) ? 3 : 1); axis++)
        {
            var run = new DryRun(kernel, arguments, [block.x, block.y, block.z], grid, axis);
            DryRun.Reach first = run.From(0);
            if (!run.HasBound && run.HasScaledBound) (run.TrustsScaled, first) = (true, run.From(0));
            DryRun.Reach last = run.From(int.MaxValue);
            bool isTested = last.Writes.Count == 0 && first.Writes.Count > 0, strides = loops || run.Strides;
            bool IsEnough(DryRun.Reach reach) => isTested ? reach.Writes.Count == 0 : reach.Accesses.IsSubsetOf(last.Accesses);
            int needed = recent[axis] = IsEnough(first) ? 1 : Search(blocks => IsEnough(run.From(blocks)), recent[axis]);

            // Threads that wait for each other cannot leave early, so their writes lie behind no test.
            bool hasBound = !run.HasGivenUp && (last.Writes.Count == 0 || run.HasBound || run.TrustsScaled);
            if (hasBound && !strides && (isTested || waits)) grid[axis] = needed;
            else if (hasBound || strides || grid[axis] == 1) grid[axis] = Math.Max(grid[axis], needed);
            else
            {
                if (!waits) grid[axis] = Spread(BlocksWithoutBound)[axis];
                Notices.Tell(
                    $"no test of the thread's index says how many threads {MethodCode.NameOf(kernel)} needs, so without SetDistrib" +
                    " some elements may get no thread (HYB0943). Compare the index with an argument, use a grid-stride loop, or" +
                    " call SetDistrib.");
            }
        }
        return new dim3(grid[0], grid[1], grid[2]);
    }

    /// <summary>The least number from 1 on that is enough.</summary>
    static int Search(Func<int, bool> isEnough, int guess)
    {
        int tooFew = 0, enough = Math.Max(guess, 1);
        if (guess > 1 && !isEnough(guess - 1)) tooFew = guess - 1;
        while (enough < int.MaxValue && !isEnough(enough)) (tooFew, enough) = (enough, (int)Math.Min(2L * enough, int.MaxValue));
        while (enough - tooFew > 1)
        {
            int middle = tooFew + (enough - tooFew) / 2;
            if (isEnough(middle)) enough = middle;
            else tooFew = middle;
        }
        return enough;
    }
}
