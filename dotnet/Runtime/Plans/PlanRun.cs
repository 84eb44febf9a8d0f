using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Carries a plan out. It gathers launches in batches, and does not wait for a decision of the GPU: it guesses that the
/// loop goes on. Once a step has decided otherwise or faulted, the later ones return at once, so nothing on the GPU is
/// to be undone. Only the routine goes back to where it guessed wrong.
/// </summary>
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
    cudaError_t error;

    byte* Frame => (byte*)Unsafe.AsPointer(ref frameStorage[0]);

    /// <summary>Gives false if the host cannot read a field that the plan needs.</summary>
    [MethodImpl(Call.Hot)]
    public bool TryStart(Launch* launch, ReadOnlySpan<byte> arguments)
    {
        frameStorage.AsSpan().Clear();
        arguments.CopyTo(frameStorage);
        plan.Routine.Start(Frame);
        return Step.TryReadFields(plan.Entry.Fields, launch, Frame);
    }

    [MethodImpl(Call.Hot)]
    public cudaError_t Finish(Launch* launch, Pack memory, bool isCaptured)
    {
        this.launch = launch;
        (this.memory, readBack, position, idleTurns, hasEnded, error) = (memory, null, 0, 0, false, 0);
        recorder.Start(launch, memory);
        submitter.Start(memory.Gpu!, launch->Stream, isCaptured);
        scratch.Start(memory, launch->Stream, isCaptured, Services.ScratchLimit(launch));
        guesses.Start();
        if (launch->Log != 0) submitter.Batch.Add(new Batch.Memset(launch->Log, Log.HeaderBytes));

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
                    if (++idleTurns % MostIdleTurns == 0 && !submitter.IsCaptured && Submit()) Confirm();
                    break;
                default:
                    if (Settle()) hasEnded = true;
                    break;
            }
        }
        return error;
    }

    [MethodImpl(Call.Hot)]
    void LaunchStep(int step, byte* arguments)
    {
        idleTurns = 0;
        cudaError_t refusal = recorder.Take(step, arguments, submitter.Batch, ref refused);
        if (refusal != 0)
        {
            // The program may never get here.
            if (Submit() && (submitter.IsCaptured || Confirm())) (*launch, error, hasEnded) = (refused, refusal, true);
            return;
        }
        if (submitter.IsFull(recorder.Copy, recorder.Content, guesses.Unsubmitted > 0) && !Submit()) return;
        submitter.Batch.Add(recorder.Copy, recorder.Content);
    }

    [MethodImpl(Call.Hot)]
    void Guess(int result)
    {
        Frame[result] = 1;
        guesses.Add(position, frameStorage);
        Frame[result] = 0;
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
        if (!Submit() || !isSafe && !Confirm()) return;
        // One wait serves for the value and for the question whether a step has faulted.
        byte* value = ReadBack(sizeof(Stops) + bytes) + sizeof(Stops);
        cudaError_t status = Driver.cuMemcpyDtoHAsync_v2(value, address, bytes, launch->Stream);
        if (Confirm() && Succeeds(status)) Bytes.Copy(ref Frame[result], ref *value, bytes);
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
        guesses.NoteSubmission();
        return Succeeds(submitter.Submit());
    }

    /// <summary>Waits for what has been queued, and sees whether it ran to its end. Gives false as above.</summary>
    bool Confirm()
    {
        var stops = (Stops*)ReadBack(sizeof(Stops));
        *stops = default;
        cudaError_t status = recorder.Stops == 0
            ? 0
            : Driver.cuMemcpyDtoHAsync_v2((byte*)stops, recorder.Stops, sizeof(Stops), launch->Stream);
        if (!Succeeds(status) || !Succeeds(Driver.cuStreamSynchronize(launch->Stream))) return false;
        switch (stops->Reason)
        {
            case StopReason.None:
                guesses.Confirm();
                return true;
            case StopReason.Decision:
                position = guesses.TakeBack(stops->Passed, frameStorage);
                submitter.Batch.Clear();
                submitter.Batch.Add(new Batch.Memset(recorder.Stops, sizeof(Stops)));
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
