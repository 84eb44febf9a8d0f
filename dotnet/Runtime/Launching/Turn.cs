using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A call's place in the queue for host data. Calls whose <see cref="Claims"/> conflict run one after the other, oldest
/// first, and all others overlap. A call claims everything at once, so none can deadlock.
/// </summary>
/// <remarks>
/// A call learns what it uses only by reading its arguments. So it reads them first, and reads them again if another
/// call turns out to have been writing them. It keeps its claims meanwhile, so that later calls cannot starve it.
/// </remarks>
internal sealed class Turn : IDisposable
{
    enum Stage { Idle, Reading, Waiting, Running }

    // Oldest first. Its lock guards the stage and the claims of every turn in it.
    static readonly List<Turn> queue = [];
    static int sleepers;
    static long readings, endings;

    [ThreadStatic] static Turn? idle;

    Claims held = new();
    /// <summary>What the calls that ended while this one was reading may have written.</summary>
    readonly Claims missed = new();
    Stage stage;
    /// <summary>Numbers the readings of all turns in the order in which they began.</summary>
    long reading;
    /// <summary>Counts the changes of <see cref="held"/>, for the turns that wait for one.</summary>
    int version;

    /// <summary>How many turns have ended. While it stays the same, no call has changed the host's data.</summary>
    public static long Endings => Volatile.Read(ref endings);

    /// <summary>To be filled in before <see cref="Start"/> or <see cref="TryStart"/>.</summary>
    public Claims Wanted { get; private set; } = new();

    /// <summary>A turn that is not in the queue yet. Disposing of it ends it, and keeps it for the next.</summary>
    [MethodImpl(Call.Hot)]
    public static Turn Rent()
    {
        ref Turn? slot = ref idle;
        Turn turn = slot ?? new Turn();
        slot = null;
        return turn;
    }

    /// <summary>Waits until a resident array is free to use.</summary>
    public static Turn For(ResidentArray resident, bool writes)
    {
        Turn turn = Rent();
        turn.Wanted.Add(resident, writes);
        turn.Start();
        return turn;
    }

    /// <summary>Waits for claims that were known without reading the host's data.</summary>
    [MethodImpl(Call.Hot)]
    public void Start()
    {
        lock (queue)
        {
            queue.Add(this);
            Claim();
            stage = Stage.Running;
        }
    }

    /// <summary>Joins the queue, before the call reads its arguments.</summary>
    [MethodImpl(Call.Hot)]
    public void BeginReading()
    {
        lock (queue)
        {
            queue.Add(this);
            (stage, reading) = (Stage.Reading, ++readings);
        }
    }

    /// <summary>Waits for the claims. False means that what was read may be stale, and has to be read again.</summary>
    [MethodImpl(Call.Hot)]
    public bool TryStart()
    {
        lock (queue)
        {
            bool waited = Claim();
            bool isCurrent = !waited && (missed.IsEmpty || !missed.ConflictsWith(held));
            missed.Clear();
            if (isCurrent) stage = Stage.Running;
            else (stage, reading) = (Stage.Reading, ++readings);
            return isCurrent;
        }
    }

    /// <summary>Leaves the queue, if it is in it.</summary>
    [MethodImpl(Call.Hot)]
    public void End()
    {
        if (stage != Stage.Idle)
            lock (queue)
                try
                {
                    if (stage == Stage.Running && queue.Count > 1) TellReaders();
                }
                finally
                {
                    Leave();
                }
        Wanted.Clear();
    }

    public void Dispose()
    {
        End();
        idle = this;
    }

    /// <returns>Whether it had to wait.</returns>
    [MethodImpl(Call.Hot)]
    bool Claim()
    {
        (held, Wanted, stage) = (Wanted, held, Stage.Waiting);
        Wanted.Clear();
        Changed();
        bool waited = false;
        try
        {
            for (; queue.Count > 1 && Blocker() is { } blocker; waited = true)
                for (int seen = blocker.version; blocker.version == seen;) Sleep();
        }
        catch (ThreadInterruptedException)
        {
            Leave();
            throw;
        }
        return waited;
    }

    Turn? Blocker()
    {
        bool isOlder = true;
        foreach (Turn other in queue)
        {
            if (other == this) isOlder = false;
            else if ((isOlder || other.stage == Stage.Running) && other.held.ConflictsWith(held)) return other;
        }
        return null;
    }

    void TellReaders()
    {
        // A variable is known by its address, which means nothing once this call no longer pins it. So the call stays
        // until the readers have claimed, and they meet it in the queue.
        if (held.WritesVariables)
            for (long latest = readings; IsStillReading(latest);) Sleep();
        foreach (Turn other in queue)
            if (other.stage == Stage.Reading) other.missed.AddWritten(held);
    }

    static bool IsStillReading(long latest)
    {
        foreach (Turn turn in queue)
            if (turn.stage == Stage.Reading && turn.reading <= latest) return true;
        return false;
    }

    [MethodImpl(Call.Hot)]
    void Leave()
    {
        if (queue.Count == 1) queue.RemoveAt(0);
        else queue.Remove(this);
        stage = Stage.Idle;
        endings++;
        held.Clear();
        missed.Clear();
        Changed();
    }

    void Changed()
    {
        version++;
        if (sleepers > 0) Monitor.PulseAll(queue);
    }

    static void Sleep()
    {
        sleepers++;
        try
        {
            Monitor.Wait(queue);
        }
        finally
        {
            sleepers--;
        }
    }
}
