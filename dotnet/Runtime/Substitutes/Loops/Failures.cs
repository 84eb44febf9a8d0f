using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>
/// Wraps in an <see cref="AggregateException"/> what the parts of a parallel loop throw that run as plain code. The compiler
/// does so for <see cref="LoopIntrinsics.For"/>. Where no handler could tell, none of this leaves any code.
/// </summary>
internal static class Failures
{
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static TLocal Init<TLocal>(Func<TLocal> init)
    {
        if (!LoopIntrinsics.IsUnderHandler) return init();
        try { return init(); }
        catch (Exception error) { throw Of([error]); }
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static void Finish<TLocal>(Action<TLocal> finish, TLocal local)
    {
        if (!LoopIntrinsics.IsUnderHandler)
        {
            finish(local);
            return;
        }
        try { finish(local); }
        catch (Exception error) { throw Of([error]); }
    }

    public static AggregateException Of(Exception[] errors)
    {
        var all = new AggregateException(errors);
        LoopIntrinsics.ShowHost(all, errors[0]);
        return all;
    }

    public static AggregateException OfThoseSet(Exception?[] errors)
    {
        int count = 0;
        foreach (Exception? error in errors)
            if (error is not null) errors[count++] = error;
        var set = new Exception[count];
        for (int at = 0; at < count; at++) set[at] = errors[at]!;
        return Of(set);
    }

    /// <summary>A loop that has only been cancelled throws as its token does.</summary>
    public static void ThrowIfOnlyCancelled(AggregateException all, CancellationToken token)
    {
        for (int at = 0; at < all.InnerExceptions.Count; at++)
            if (all.InnerExceptions[at] is not OperationCanceledException inner || inner.CancellationToken != token) return;
        token.ThrowIfCancellationRequested();
    }
}
