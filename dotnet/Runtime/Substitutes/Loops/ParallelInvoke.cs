using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>The actions run one after another, which .NET allows. The loops in each then have the whole GPU.</summary>
[SubstituteFor("System.Threading.Tasks.Parallel")]
internal static class ParallelInvoke
{
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static void Invoke(params Action[] actions) => Run(new Loop(false), actions);

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static void Invoke(ParallelOptions parallelOptions, params Action[] actions) => Run(Loop.With(parallelOptions, false), actions);

    // The first few are taken at constant positions, so that the compiler sees which methods they are.
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static void Run(in Loop loop, Action[] actions)
    {
        if (actions is null) throw new ArgumentNullException(nameof(actions));
        loop.ThrowIfCancelled();
        CheckFour(actions, 0);
        CheckFour(actions, 4);
        if (actions.Length > 8) for (int at = 8; at < actions.Length; at++) Check(actions, at);
        Exception?[]? errors = null;
        RunFour(loop, actions, 0, ref errors);
        RunFour(loop, actions, 4, ref errors);
        if (actions.Length > 8) for (int at = 8; at < actions.Length; at++) RunOne(loop, actions, at, ref errors);
        if (LoopIntrinsics.IsUnderHandler && errors is not null) throw Failures.OfThoseSet(errors);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static void CheckFour(Action[] actions, int first)
    {
        Check(actions, first);
        Check(actions, first + 1);
        Check(actions, first + 2);
        Check(actions, first + 3);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static void Check(Action[] actions, int at)
    {
        if (at < actions.Length && actions[at] is null) throw new ArgumentException("One of the actions was null.");
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static void RunFour(in Loop loop, Action[] actions, int first, ref Exception?[]? errors)
    {
        RunOne(loop, actions, first, ref errors);
        RunOne(loop, actions, first + 1, ref errors);
        RunOne(loop, actions, first + 2, ref errors);
        RunOne(loop, actions, first + 3, ref errors);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static void RunOne(in Loop loop, Action[] actions, int at, ref Exception?[]? errors)
    {
        if (at >= actions.Length) return;
        if (LoopIntrinsics.IsUnderHandler)
            try { actions[at](); }
            catch (Exception error) { (errors ??= new Exception?[actions.Length])[at] = error; }
        else actions[at]();
        loop.ThrowIfCancelled();
    }
}

/// <summary>.NET's constructor would look for the thread pool's scheduler.</summary>
[SubstituteFor("System.Threading.Tasks.ParallelOptions")]
internal static class ParallelOptionsMembers
{
    public static void Construct(ParallelOptions options) => options.MaxDegreeOfParallelism = -1;
}
