using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Carries a plan out. It gathers launches in batches, and does not wait for a decision of the GPU: it guesses that the
/// loop goes on. Once a step has decided otherwise or faulted, the later ones return at once, so nothing on the GPU is
/// to be undone. Only the routine goes back to where it guessed wrong.
/// </summary>
/// <remarks>
/// With an <see cref="AsyncLane"/>, a request that would wait pauses instead, and is made again once the wait is over.
/// </remarks>
internal sealed unsafe class PlanRun(Plan plan)
{
    /// <summary>
    /// A loop that launches nothing may be one that only a wrong guess or a missed fault has let us reach.
    /// </summary>
    const int MostIdleTurns = 1 << 16;

    readonly byte[] frameStorage = GC.AllocateArray<byte>(plan.Routine.FrameBytes, pinned: true);
    readonly StepRecorder recorder = new(plan.Steps);
    readonly Submitter submitter = new(plan.Graphs);
    readonly Guesses guesses = new(plan.Routine.FrameBytes);
    readonly Scratch scratch = new();

    Launch* launch;
    Launch refused;
    Pack memory = null!;
    Block? readBack;
    int position, idleTurns;
    bool hasEnded;
    cudaError_t error, refusal, loading;
    string refusalReason = "";

    AsyncLane? lane;
    Task? pause;
    /// <summary>The last wait of an asynchronous call, while nothing has been queued since.</summary>
    Task<cudaError_t>? waited;
    /// <summary>Whether the request has done the part that it must not repeat after a pause.</summary>
    bool isHalfDone;

    byte* Frame => (byte*)Unsafe.AsPointer(ref frameStorage[0]);

    /// <summary>Gives false if the host cannot read a field that the plan needs.</summary>
    [MethodImpl(Call.Hot)]
    public bool TryReadArguments(Launch* launch, ReadOnlySpan<byte> arguments)
    {
        frameStorage.AsSpan().Clear();
        arguments.CopyTo(frameStorage);
        plan.Routine.Start(Frame);
        return Step.TryReadFields(plan.Entry.Fields, launch, Frame);
    }

    [MethodImpl(Call.Hot)]
    public void Start(Launch* launch, Pack memory, bool isCaptured, AsyncLane? lane)
    {
        this.launch = launch;
        (this.memory, readBack, position, idleTurns, hasEnded, error) = (memory, null, 0, 0, false, 0);
        (this.lane, waited, isHalfDone) = (lane, null, false);
        recorder.Start(launch, memory);
        submitter.Start(memory.Gpu!, launch->Stream, isCaptured, lane);
        scratch.Start(memory, launch->Stream, isCaptured, Services.ScratchLimit(launch));
        guesses.Start();
        if (launch->Log != 0) submitter.Batch.Add(new Batch.Memset(launch->Log, Log.HeaderBytes));
    }

    /// <summary>Gives what to wait for before the next call of this, or null once the plan has ended.</summary>
    [MethodImpl(Call.Hot)]
    public Task? Continue(out cudaError_t status)
    {
        (status, pause) = (0, null);
        // Each request that may take the routine back must do nothing more if it has.
        Instruction[] code = plan.Routine.Code;
        while (!hasEnded)
        {
            position = Machine.Run(code, position, Frame, null);
            ref readonly Instruction request = ref code[position++];
            switch (request.Operation)
            {
                case Operation.Launch: LaunchStep(request.A, Frame + request.B); break;
                case Operation.Decision: Guess(request.A); break;
                case Operation.Scratch: TakeScratch(request.A, (Scratch.Request*)(Frame + request.B), request.C); break;
                case Operation.Load: Load(request.A, *(IntPtr*)(Frame + request.B), request.C); break;
                case Operation.HasEnded:
                    Frame[request.A] = 0;
                    if (!isHalfDone) (idleTurns, isHalfDone) = (idleTurns + 1, true);
                    if (idleTurns % MostIdleTurns == 0 && !submitter.IsCaptured && Submit()) Confirm();
                    break;
                default:
                    if (Settle()) hasEnded = true;
                    break;
            }
            if (pause != null)
            {
                position--;
                return pause;
            }
            isHalfDone = false;
        }
        status = error;
        plan.Return(this);
        return null;
    }

    [MethodImpl(Call.Hot)]
    void LaunchStep(int step, byte* arguments)
    {
        idleTurns = 0;
        if (!isHalfDone) refusal = recorder.Take(step, arguments, submitter.Batch, ref refused);
        if (refusal != 0)
        {
            Refuse();
            return;
        }
        isHalfDone = true;
        if (submitter.IsFull(recorder.Copy, recorder.Content, guesses.Unsubmitted > 0) && !Submit()) return;
        submitter.Batch.Add(recorder.Copy, recorder.Content);
    }

    void Refuse()
    {
        // The launch's own text belongs to a thread.
        if (!isHalfDone) (refusalReason, isHalfDone) = (Marshal.PtrToStringUTF8(refused.Error) ?? "", true);
        // The program may never get here.
        if (!Submit() || !submitter.IsCaptured && !Confirm()) return;
        *launch = refused;
        (error, hasEnded) = (launch->Refuse(refusalReason, refusal), true);
    }

    [MethodImpl(Call.Hot)]
    void Guess(int result)
    {
        Frame[result] = 1;
        if (!isHalfDone) guesses.Add(position, frameStorage);
        (Frame[result], isHalfDone) = (0, true);
        if (guesses.AreEnough(submitter.Batch.Weight)) Submit();
    }

    void TakeScratch(int result, Scratch.Request* request, int livePointers)
    {
        IntPtr address = scratch.FindIdle(request, livePointers);
        // A memset cannot be stopped, and after a wrong guess the buffer's old content may be needed.
        bool canBeWasted = address == 0 ? scratch.IsCheap(request) : !request->IsZeroed;
        if (guesses.Count > 0 && !canBeWasted && !Settle()) return;
        if (address == 0)
        {
            // A buffer that is too small can be freed only when no launch is left that uses it.
            if (scratch.WouldFree(request, livePointers) && !(Submit() && Confirm())) return;
            scratch.DropIdle(request, livePointers);
            address = scratch.Allocate(request);
        }
        if (address != 0 && request->IsZeroed && request->Bytes > 0)
            submitter.Batch.Add(new Batch.Memset(address, request->Bytes));
        *(IntPtr*)(Frame + result) = address;
    }

    void Load(int result, IntPtr address, int bytes)
    {
        bool isSafe = guesses.Count == 0;
        if (!isHalfDone && (!Submit() || !isSafe && !Confirm())) return;
        // One wait serves for the value and for the question whether a step has faulted.
        byte* value = ReadBack(sizeof(Stops) + bytes) + sizeof(Stops);
        if (!isHalfDone)
            (loading, waited, isHalfDone) = (Driver.cuMemcpyDtoHAsync_v2(value, address, bytes, launch->Stream), null, true);
        if (Confirm() && Succeeds(loading)) Bytes.Copy(ref Frame[result], ref *value, bytes);
    }

    /// <summary>
    /// Queues all that is gathered, and leaves no guess open. Gives false if the routine has moved or ended.
    /// </summary>
    bool Settle() => Submit() && (guesses.Count == 0 || Confirm());

    /// <summary>Queues the batch, once the guesses of the one before have proved right. Gives false as above.</summary>
    [MethodImpl(Call.Hot)]
    bool Submit()
    {
        // Other calls may share the fault's record, so it only tells us to ask the GPU.
        bool mayHaveFaulted =
            !submitter.IsCaptured && launch->Fault != null && Volatile.Read(ref launch->Fault->Claimed) != 0;
        if ((guesses.Submitted > 0 || mayHaveFaulted && submitter.HasSubmitted) && !Confirm()) return false;
        if (lane != null && !IsAdmitted(lane)) return false;
        guesses.NoteSubmission();
        return Succeeds(submitter.Submit());
    }

    bool IsAdmitted(AsyncLane lane)
    {
        if (submitter.HasSubmitted && lane.Token.IsCancellationRequested)
        {
            (error, hasEnded) = ((cudaError_t)Launch.Cancelled, true);
            return false;
        }
        if (submitter.Batch.Count == 0) return true;
        if (submitter.HasSubmitted && (pause = lane.AdmitBatch(isIdle: waited != null)) != null) return false;
        waited = null;
        return true;
    }

    /// <summary>Waits for what has been queued, and sees whether it ran to its end. Gives false as above.</summary>
    bool Confirm()
    {
        var stops = (Stops*)ReadBack(sizeof(Stops));
        if (waited == null)
        {
            *stops = default;
            if (recorder.Stops != 0
                && !Succeeds(Driver.cuMemcpyDtoHAsync_v2((byte*)stops, recorder.Stops, sizeof(Stops), launch->Stream)))
                return false;
            if ((pause = waited = lane?.WhenDone()) != null) return false;
        }
        if (!Succeeds(waited?.Result ?? Driver.cuStreamSynchronize(launch->Stream))) return false;
        switch (stops->Reason)
        {
            case StopReason.None:
                guesses.Confirm();
                return true;
            case StopReason.Decision:
                position = guesses.TakeBack(stops->Passed, frameStorage);
                submitter.Batch.Clear();
                submitter.Batch.Add(new Batch.Memset(recorder.Stops, sizeof(Stops)));
                *stops = default;
                return false;
            default:
                hasEnded = true;
                return false;
        }
    }

    byte* ReadBack(int bytes) => (readBack?.Bytes >= bytes ? readBack : readBack = memory.RentMirrored(bytes)).Host;

    bool Succeeds(cudaError_t status)
    {
        if (status != 0) (error, hasEnded) = (launch->Fail(status), true);
        return status == 0;
    }
}
