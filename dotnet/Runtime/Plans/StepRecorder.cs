using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Turns each step that a plan takes into a record for a <see cref="Batch"/>.</summary>
internal sealed unsafe class StepRecorder
{
    /// <summary>
    /// A time loop takes a step with the same few lists of arguments, whose guards need to run only once.
    /// </summary>
    const int MostRemembered = 6;

    readonly Step[] steps;
    readonly bool allocates;
    /// <summary>For each step, its records in this call, without what depends on their place in the plan.</summary>
    readonly Batch[] remembered;
    /// <summary>A record, whose arguments are the start of the step's frame.</summary>
    readonly byte[] storage;

    Launch* launch;
    Pack memory = null!;
    uint freeLists;
    int turn;
    bool mayHaveStopped;

    public StepRecorder(Step[] steps)
    {
        this.steps = steps;
        allocates = steps.Any(step => step.Entry.Copies.Any(copy => (copy.Traits & Traits.Allocates) != 0));
        remembered = Array.ConvertAll(steps, _ => new Batch());
        int frameBytes = steps.Select(step => step.FrameBytes).DefaultIfEmpty().Max();
        storage = GC.AllocateArray<byte>(sizeof(KernelLaunch) + frameBytes + sizeof(long), pinned: true);
    }

    /// <summary>Where the <see cref="Host.Stops"/> are, or 0 if no step so far has needed the workspace.</summary>
    public IntPtr Stops { get; private set; }

    /// <summary>Of the last record.</summary>
    public KernelCopy Copy { get; private set; } = null!;

    public ReadOnlySpan<byte> Content => storage.AsSpan(0, sizeof(KernelLaunch) + Words(Copy.ParameterBytes));

    KernelLaunch* Record => (KernelLaunch*)Unsafe.AsPointer(ref storage[0]);

    static int Words(int bytes) => (int)Bytes.Align(bytes, sizeof(long));

    public void Start(Launch* launch, Pack memory)
    {
        this.launch = launch;
        (this.memory, Stops, turn, mayHaveStopped) = (memory, 0, 0, false);
        foreach (Batch records in remembered) records.Clear();
    }

    /// <summary>
    /// May first add to the batch the clearing of the workspace. A refusal leaves its reason in the launch.
    /// </summary>
    [MethodImpl(Call.Hot)]
    public cudaError_t Take(int step, byte* arguments, Batch batch, ref Launch refused)
    {
        var given = new ReadOnlySpan<byte>(arguments, steps[step].Entry.Size);
        if (!TryRecall(remembered[step], given) && Choose(step, given, ref refused) is not 0 and var error)
            return error;
        if (!Copy.Entry.TakesServices) return 0;

        if (Stops == 0 && Copy.Has(Traits.Stops | Traits.Allocates | Traits.MergesParts))
        {
            if (!allocates) launch->WorkspaceBytes = Launch.WorkspaceHeaderBytes;
            launch->RentWorkspace(memory, allocates);
            // The arena lives from step to step, so threads always hand their memory on.
            freeLists = allocates ? Services.FreeListsFor(launch, memory.Gpu!) : 0;
            batch.Add(new Batch.Memset(launch->Workspace, Services.BytesToClear(freeLists)));
            Stops = launch->Workspace + Host.Stops.Offset;
        }
        if (Stops == 0) return 0;
        ref Services services = ref Record->Services;
        services.UseWorkspace(launch, freeLists);
        services.EarlierStop = mayHaveStopped ? Stops + turn * sizeof(int) : 0;
        services.Stop = Stops + (turn ^= 1) * sizeof(int);
        mayHaveStopped |= Copy.Has(Traits.Stops);
        return 0;
    }

    [MethodImpl(Call.Hot)]
    bool TryRecall(Batch records, ReadOnlySpan<byte> arguments)
    {
        for (int i = 0; i < records.Count; i++)
        {
            if (!records.RecordAt(i)[sizeof(KernelLaunch)..].StartsWith(arguments)) continue;
            records.RecordAt(i).CopyTo(storage);
            Copy = records.CopyAt(i)!;
            return true;
        }
        return false;
    }

    [MethodImpl(Call.Hot)]
    cudaError_t Choose(int index, ReadOnlySpan<byte> arguments, ref Launch refused)
    {
        Step step = steps[index];
        Launch own = *launch with { Grid = default, Block = default, SharedBytes = 0 };
        own.Flags &= ~Launch.Cooperative;
        // Padding is zeroed too, since records are compared as bytes.
        storage.AsSpan(0, sizeof(KernelLaunch) + Words(step.ParameterBytes)).Clear();
        arguments.CopyTo(storage.AsSpan(sizeof(KernelLaunch)));
        var frame = (byte*)(Record + 1);
        Copy = step.Choose(&own, frame);
        if (Record->Prepare(&own, memory.Gpu!, Copy, frame, out DeviceFunction function) is not 0 and var error)
        {
            refused = own;
            return error;
        }
        Record->StartsEarly = function.CanStartEarly && !Record->IsCooperative;
        if (Copy.Entry.TakesServices) Record->Services.Describe(&own, Copy);

        if (remembered[index].Count == MostRemembered) remembered[index].Clear();
        remembered[index].Add(Copy, Content);
        return 0;
    }
}
