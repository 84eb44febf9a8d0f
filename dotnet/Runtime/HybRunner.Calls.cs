using System.Runtime.CompilerServices;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

// The typed calls. The compiler finds the lambdas and method groups that reach these methods, by their names.
public sealed partial class HybRunner
{
    readonly TypedKernels typedKernels;

    /// <summary>Runs a lambda or a method once, with the meaning that it has in .NET. Its loops use the whole device.</summary>
    [MethodImpl(Call.Hot)]
    public void Run(Action body)
    {
        if (ManagedCalls != null) ManagedCalls.Run(body);
        else Invoke(body, CallKind.Run, 1, 1, 0, default);
    }

    /// <inheritdoc cref="Run(Action)"/>
    /// <returns>What it returns.</returns>
    public unsafe T Run<T>(Func<T> body)
    {
        if (ManagedCalls != null) return ManagedCalls.Run(body);
        T result = default!;
        Invoke(body, CallKind.Run, 1, 1, 0, new() { Result = Unsafe.AsPointer(ref result) });
        return result;
    }

    /// <summary>As <see cref="Run(Action)"/>, but no thread waits for the GPU. Leave its data alone until the task ends.</summary>
    /// <param name="body">A lambda or a method.</param>
    /// <param name="cancellationToken">Ends the call between two launches. Nothing is then copied back.</param>
    public Task RunAsync(Action body, CancellationToken cancellationToken = default) =>
        ManagedCalls?.RunAsync(body, cancellationToken) ?? InvokeAsync(body, null, cancellationToken);

    /// <inheritdoc cref="RunAsync(Action, CancellationToken)"/>
    public Task<T> RunAsync<T>(Func<T> body, CancellationToken cancellationToken = default)
    {
        static async Task<T> ResultOf(Task call, T[] results)
        {
            await call.ConfigureAwait(false);
            return results[0];
        }

        var results = new T[1];
        return ResultOf(ManagedCalls?.RunAsync(body, results, cancellationToken) ?? InvokeAsync(body, results, cancellationToken), results);
    }

    /// <summary>Runs the body for each index of a range, in no order, as <c>Parallel.For</c> does.</summary>
    [MethodImpl(Call.Hot)]
    public unsafe void For(int fromInclusive, int toExclusive, Action<int> body)
    {
        if (ManagedCalls != null) ManagedCalls.For(fromInclusive, toExclusive, body);
        else Invoke(body, CallKind.For, default, default, 0, new() { From = &fromInclusive, To = &toExclusive });
    }

    /// <inheritdoc cref="For(int, int, Action{int})"/>
    [MethodImpl(Call.Hot)]
    public unsafe void For(long fromInclusive, long toExclusive, Action<long> body)
    {
        if (ManagedCalls != null) ManagedCalls.For(fromInclusive, toExclusive, body);
        else Invoke(body, CallKind.For, default, default, 0, new() { From = &fromInclusive, To = &toExclusive });
    }

    /// <summary>Runs a lambda or a method once on each thread of a grid. All threads share what it captures.</summary>
    /// <param name="grid">The number of blocks.</param>
    /// <param name="block">The number of threads in each.</param>
    /// <param name="body">It can read <c>threadIdx</c> and the like.</param>
    /// <param name="sharedBytes">Each block's shared memory, where the compiler cannot tell how much it needs.</param>
    [MethodImpl(Call.Hot)]
    public void Launch(dim3 grid, dim3 block, Action body, int sharedBytes = 0)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(sharedBytes);
        (grid, block) = (Given(grid, nameof(grid)), Given(block, nameof(block)));
        if (ManagedCalls != null) ManagedCalls.Launch(grid, block, body);
        else Invoke(body, CallKind.Launch, grid, block, sharedBytes, default);
    }

    /// <inheritdoc cref="Launch(dim3, dim3, Action, int)"/>
    public void Launch(int grid, int block, Action body, int sharedBytes = 0) =>
        Launch(new dim3(grid), new dim3(block), body, sharedBytes);

    static dim3 Given(dim3 extent, string name) => extent is { x: > 0, y: > 0, z: > 0 }
        ? extent
        : throw new ArgumentOutOfRangeException(name, extent, $"Each dimension of the {name} must be at least 1.");

    [MethodImpl(Call.Inline)]
    void Invoke(Delegate body, CallKind kind, dim3 grid, dim3 block, int sharedBytes, in TypedKernel.Operands operands) =>
        typedKernels.Of(ref body, kind).Invoke(this, TakeSettings(grid, block, sharedBytes), body.Target, operands);

    Task InvokeAsync(Delegate body, Array? results, CancellationToken token) =>
        typedKernels.Of(ref body, CallKind.Run).InvokeAsync(this, TakeSettings(1, 1, 0), body.Target, results, token);

    // Of the runner's settings, only the stream and the device apply.
    [MethodImpl(Call.Inline)]
    Settings TakeSettings(dim3 grid, dim3 block, int sharedBytes) =>
        TakeSettings() with { Grid = grid, Block = block, SharedBytes = sharedBytes, GridSync = false };
}
