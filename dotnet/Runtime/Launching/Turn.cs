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

    // Guards the queue, and all but the wanted claims of every turn in it. Each launch takes it three times, and a
    // monitor would cost it twice as much.
    static SpinLock gate = new(enableThreadOwnerTracking: false);
    static Turn? oldest, newest;
    static long readings, endings;

    [ThreadStatic] static Turn? idle;

    Turn? older, newer;
    Stage stage;
    Claims held = new();
    /// <summary>What the calls that ended while this one was reading may have written.</summary>
    readonly Claims missed = new();
    /// <summary>Numbers the readings of all turns in the order in which they began.</summary>
    long reading;
    /// <summary>The turn that will wake this one when its claims change.</summary>
    Turn? awaited;
    readonly ManualResetEventSlim woken = new();
    /// <summary>Takes the place of <see cref="woken"/> while an asynchronous call waits.</summary>
    TaskCompletionSource? resumed;

    /// <summary>How many turns have ended. While it stays the same, no call has changed the host's data.</summary>
    public static long Endings => Volatile.Read(ref endings);

    /// <summary>To be filled in before <see cref="Start"/> or <see cref="TryStart"/>.</summary>
    public Claims Wanted { get; private set; } = new();

    bool IsAlone => older == null && newer == null;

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
        using var locked = new Locked();
        Join();
        Claim();
        stage = Stage.Running;
    }

    /// <summary>Joins the queue, before the call reads its arguments.</summary>
    [MethodImpl(Call.Hot)]
    public void BeginReading()
    {
        using var locked = new Locked();
        Join();
        (stage, reading) = (Stage.Reading, ++readings);
    }

    /// <summary>Waits for the claims. False means that what was read may be stale, and has to be read again.</summary>
    [MethodImpl(Call.Hot)]
    public bool TryStart()
    {
        using var locked = new Locked();
        bool waited = Claim();
        bool isCurrent = !waited && (missed.IsEmpty || !missed.ConflictsWith(held));
        missed.Clear();
        if (isCurrent) stage = Stage.Running;
        else (stage, reading) = (Stage.Reading, ++readings);
        return isCurrent;
    }

    /// <summary>Does not wait. If it gives false, the call keeps its place, and must <see cref="WaitToReadAgain"/>.</summary>
    public bool TryStartAtOnce()
    {
        using var locked = new Locked();
        TakeClaims();
        WakeWaiters();
        bool canStart = Blocker() == null && !missed.ConflictsWith(held);
        missed.Clear();
        if (canStart) stage = Stage.Running;
        return canStart;
    }

    /// <summary>The call must then read at once, since other calls wait for readers.</summary>
    public async Task WaitToReadAgain(CancellationToken token)
    {
        while (ReadOrAwait() is { } change) await change.WaitAsync(token).ConfigureAwait(false);
    }

    Task? ReadOrAwait()
    {
        using var locked = new Locked();
        if ((awaited = Blocker()) != null)
            return (resumed = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
        (stage, reading) = (Stage.Reading, ++readings);
        return null;
    }

    /// <summary>Leaves the queue, if it is in it.</summary>
    [MethodImpl(Call.Hot)]
    public void End()
    {
        Wanted.Clear();
        if (stage == Stage.Idle) return;
        using var locked = new Locked();
        if (stage == Stage.Running && !IsAlone) TellReaders();
        Leave();
    }

    public void Dispose()
    {
        End();
        idle = this;
    }

    [MethodImpl(Call.Inline)]
    void Join()
    {
        if (newest == null) oldest = this;
        else (older = newest).newer = this;
        newest = this;
    }

    [MethodImpl(Call.Inline)]
    void Leave()
    {
        if (IsAlone) oldest = newest = null;
        else Unlink();
        stage = Stage.Idle;
        endings++;
        held.Clear();
        missed.Clear();
    }

    void Unlink()
    {
        WakeWaiters();
        (older == null ? ref oldest : ref older.newer) = newer;
        (newer == null ? ref newest : ref newer.older) = older;
        older = newer = awaited = null;
        resumed = null;
    }

    /// <returns>Whether it had to wait.</returns>
    [MethodImpl(Call.Inline)]
    bool Claim()
    {
        TakeClaims();
        return !IsAlone && WaitForBlockers();
    }

    [MethodImpl(Call.Inline)]
    void TakeClaims()
    {
        (held, Wanted, stage) = (Wanted, held, Stage.Waiting);
        Wanted.Clear();
    }

    bool WaitForBlockers()
    {
        WakeWaiters();
        bool waited = false;
        for (; Blocker() is { } blocker; waited = true) WaitFor(blocker);
        return waited;
    }

    Turn? Blocker()
    {
        for (Turn? other = older; other != null; other = other.older)
            if (other.held.ConflictsWith(held)) return other;
        for (Turn? other = newer; other != null; other = other.newer)
            if (other.stage == Stage.Running && other.held.ConflictsWith(held)) return other;
        return null;
    }

    void TellReaders()
    {
        // A variable is known by its address, which means nothing once this call no longer pins it. So the call stays
        // until the readers have claimed, and they meet it in the queue.
        if (held.WritesVariables)
            for (long latest = readings; ReaderUpTo(latest) is { } reader;) WaitFor(reader);
        for (Turn? other = oldest; other != null; other = other.newer)
            if (other.stage == Stage.Reading) other.missed.AddWritten(held);
    }

    static Turn? ReaderUpTo(long latest)
    {
        for (Turn? turn = oldest; turn != null; turn = turn.newer)
            if (turn.stage == Stage.Reading && turn.reading <= latest) return turn;
        return null;
    }

    /// <summary>Lets go of the gate until another turn has claimed or left.</summary>
    void WaitFor(Turn other)
    {
        awaited = other;
        woken.Reset();
        gate.Exit();
        try
        {
            woken.Wait();
        }
        catch (ThreadInterruptedException)
        {
            EnterGate();
            Leave();
            throw;
        }
        EnterGate();
    }

    void WakeWaiters()
    {
        for (Turn? other = oldest; other != null; other = other.newer)
        {
            if (other.awaited != this) continue;
            other.awaited = null;
            if (other.resumed == null) other.woken.Set();
            else other.resumed.SetResult();
            other.resumed = null;
        }
    }

    [MethodImpl(Call.Inline)]
    static void EnterGate()
    {
        bool taken = false;
        gate.Enter(ref taken);
    }

    readonly struct Locked : IDisposable
    {
        [MethodImpl(Call.Inline)]
        public Locked() => EnterGate();

        [MethodImpl(Call.Inline)]
        public void Dispose() => gate.Exit(useMemoryBarrier: false);
    }
}
