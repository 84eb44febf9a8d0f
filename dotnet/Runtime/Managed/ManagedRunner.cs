using System.Diagnostics;
using System.Runtime.ExceptionServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Carries out the calls of <see cref="HybRunner.Managed"/>. It cannot tell what data a call uses, so all its calls take turns,
/// in the order in which they began.
/// </summary>
internal sealed class ManagedRunner(Stopwatch duration)
{
    /// <summary>It flows into the threads of a parallel loop, where a call is a plain one and must not wait for its turn.</summary>
    static readonly AsyncLocal<bool> isInKernel = new();

    readonly ManagedCollectives collectives = new();
    Task lastCall = Task.CompletedTask;

    public void Run(Action body) => Invoke(Prepare(body, CallKind.Run, default, static body => body));

    public T Run<T>(Func<T> body)
    {
        T result = default!;
        Invoke(Prepare(body, CallKind.Run, default, body => () => result = body()));
        return result;
    }

    public Task RunAsync(Action body, CancellationToken token) =>
        InvokeAsync(Prepare(body, CallKind.Run, default, static body => body), token);

    public Task RunAsync<T>(Func<T> body, T[] results, CancellationToken token) =>
        InvokeAsync(Prepare(body, CallKind.Run, default, body => () => results[0] = body()), token);

    public void For(int from, int to, Action<int> body)
    {
        if (GpuThread.Current != null) SharedLoops.For(from, to, body);
        else Invoke(Prepare(body, CallKind.For, default, body => () => SharedLoops.For(from, to, body)));
    }

    public void For(long from, long to, Action<long> body)
    {
        if (GpuThread.Current != null) SharedLoops.For(from, to, body);
        else Invoke(Prepare(body, CallKind.For, default, body => () => SharedLoops.For(from, to, body)));
    }

    public void Launch(dim3 grid, dim3 block, Action body)
    {
        RefuseInKernel(nameof(Launch));
        Invoke(Prepare(body, CallKind.Launch, new() { Grid = grid, Block = block }, static body => body));
    }

    public static void RefuseInKernel(string what)
    {
        if (isInKernel.Value)
            throw new InvalidOperationException($"{what} is for the host. Of a runner's members, a kernel can use only Run and For.");
    }

    /// <summary>Returns once the calls that have begun have ended.</summary>
    public CollectiveLauncher CollectiveOf(string name, Type item, Type? second)
    {
        RefuseInKernel(name);
        Volatile.Read(ref lastCall).Wait();
        return new CollectiveLauncher(collectives.ExportOf(name, item, second));
    }

    public void Invoke(Action call)
    {
        if (isInKernel.Value)
        {
            call();
            return;
        }
        var (earlier, done) = JoinQueue();
        try
        {
            earlier.Wait();
            RunInTurn(call);
        }
        finally
        {
            done.SetResult();
        }
    }

    async Task InvokeAsync(Action call, CancellationToken token)
    {
        RefuseInKernel(nameof(RunAsync));
        var (earlier, done) = JoinQueue();
        try
        {
            await earlier.WaitAsync(token).ConfigureAwait(ConfigureAwaitOptions.ForceYielding);
            token.ThrowIfCancellationRequested();
            RunInTurn(call);
        }
        finally
        {
            // The next call must not overtake the one that a cancelled call was waiting for.
            _ = earlier.ContinueWith(_ => done.SetResult(), default, TaskContinuationOptions.ExecuteSynchronously, TaskScheduler.Default);
        }
    }

    (Task Earlier, TaskCompletionSource Done) JoinQueue()
    {
        var done = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        return (Interlocked.Exchange(ref lastCall, done.Task), done);
    }

    void RunInTurn(Action call)
    {
        KeptArray.BringBackFromGpus();
        isInKernel.Value = true;
        duration.Restart();
        try
        {
            call();
        }
        catch (Exception error)
        {
            ExceptionDispatchInfo.Throw(ManagedFault.Locate(error, default, default));
        }
        finally
        {
            duration.Stop();
            isInKernel.Value = false;
        }
    }

    /// <summary>The work of a typed call. <paramref name="call"/> makes what each thread runs from the delegate.</summary>
    static Action Prepare<T>(T body, CallKind kind, Settings settings, Func<T, Action> call) where T : Delegate
    {
        Delegate inner = TypedKernels.Unwrap(body, kind);
        ManagedKernel kernel = ManagedKernel.Of(inner.Method);
        return () =>
        {
            ManagedKernel.Execution execution = kernel.Classify([inner.Target], kind);
            kernel.Run(execution, settings, null, call(execution.Copies.Redirect<T>(inner) ?? body));
        };
    }
}
