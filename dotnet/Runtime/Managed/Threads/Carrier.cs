namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A system thread for a kernel's threads to run on. .NET's pool would take minutes to grow to the size of a block.
/// </summary>
internal sealed class Carrier
{
    const int StackBytes = 1 << 20, IdleMilliseconds = 5000;

    static readonly LinkedList<Carrier> idle = [];

    readonly Signal hasJob = new();
    Action? job;

    /// <exception cref="OutOfMemoryException">The system allows no more threads.</exception>
    public static void Run(Action job)
    {
        Carrier? carrier;
        lock (idle)
            if ((carrier = idle.Last?.Value) != null) idle.RemoveLast();
        if (carrier == null)
            new Thread((carrier = new()).Serve, StackBytes) { IsBackground = true, Name = "Kernel thread" }.UnsafeStart();
        carrier.job = job;
        carrier.hasJob.Set();
    }

    void Serve()
    {
        var place = new LinkedListNode<Carrier>(this);
        while (WaitForJob(place))
        {
            RunJob();
            lock (idle) idle.AddLast(place);
        }
    }

    // A method of its own, so that an idle thread's stack holds nothing of the application's.
    void RunJob() => Interlocked.Exchange(ref job, null)!();

    bool WaitForJob(LinkedListNode<Carrier> place)
    {
        if (hasJob.Wait(IdleMilliseconds)) return true;
        lock (idle)
            if (place.List != null)
            {
                idle.Remove(place);
                return false;
            }
        return hasJob.Wait();
    }
}
