using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Checks the arguments of one of <see cref="ArrayCollectives"/>, and runs it.</summary>
internal unsafe ref struct CollectiveCall
{
    /// <summary><c>hyb::collective_arguments</c>, which docs/satellite.md describes.</summary>
    [StructLayout(LayoutKind.Sequential)]
    internal struct Arguments
    {
        public IntPtr Items, Values, Results, ResultValues, CountAt;
        public void* Initial, Op;
        public int Count, K;
    }

    [ThreadStatic] static Pack? threadPack;

    readonly HybRunner runner;
    readonly Settings settings;
    readonly string name;
    readonly ResidentArray items;
    readonly ItemCount count;
    ResidentArray? values, results, resultValues;
    Type? secondType;
    bool inPlace;
    Arguments arguments;

    public CollectiveCall(
        HybRunner runner, string name, ResidentArray items, ItemCount count,
        [CallerArgumentExpression(nameof(items))] string label = "")
    {
        ArgumentNullException.ThrowIfNull(runner);
        (this.runner, settings, this.name, this.count) = (runner, runner.TakeSettings(), name, count);
        arguments.Count = count.Bound ?? items?.Elements ?? 0;
        this.items = Holding(items, arguments.Count, label);
    }

    public T Reduce<T>(T identity) where T : unmanaged
    {
        T result;
        arguments.Initial = &identity;
        Run(new Span<byte>(&result, sizeof(T)));
        return result;
    }

    public T Reduce<T, TOp>(T identity, TOp op) where T : unmanaged where TOp : unmanaged
    {
        Use(&op);
        return Reduce(identity);
    }

    public void ReduceInto<T>(ResidentArray<T> result, T identity) where T : unmanaged
    {
        results = Holding(result, 1);
        arguments.Initial = &identity;
        Run();
    }

    public void ReduceInto<T, TOp>(ResidentArray<T> result, T identity, TOp op)
        where T : unmanaged where TOp : unmanaged
    {
        Use(&op);
        ReduceInto(result, identity);
    }

    public void Scan<T>(ResidentArray<T> results, T initial) where T : unmanaged
    {
        this.results = Holding(results, arguments.Count);
        SameOrApart(results, items);
        arguments.Initial = &initial;
        Run();
    }

    public void Scan<T, TOp>(ResidentArray<T> results, T initial, TOp op) where T : unmanaged where TOp : unmanaged
    {
        Use(&op);
        Scan(results, initial);
    }

    public void Sort()
    {
        inPlace = true;
        Run();
    }

    public void Sort(ResidentArray values)
    {
        (this.values, secondType) = (Holding(values, arguments.Count), values.ElementType);
        Distinct(values, items);
        Sort();
    }

    public void Top(ResidentArray top)
    {
        (results, arguments.K) = (Holding(top, 0), top.Elements);
        SameOrApart(top, items);
        SameOrApart(top, values);
        Run();
    }

    public void Top(ResidentArray top, ResidentArray values, ResidentArray topValues)
    {
        (this.values, secondType) = (Holding(values, arguments.Count), values.ElementType);
        resultValues = Holding(topValues, Holding(top, 0).Elements);
        Distinct(topValues, top);
        SameOrApart(topValues, items);
        SameOrApart(topValues, values);
        Top(top);
    }

    void Use<TOp>(TOp* op) where TOp : unmanaged
    {
        secondType = typeof(TOp);
        arguments.Op = op;
    }

    readonly ResidentArray Holding(
        ResidentArray? array, int least, [CallerArgumentExpression(nameof(array))] string label = "")
    {
        ArgumentNullException.ThrowIfNull(array, label);
        return array.Elements >= least
            ? array
            : throw new ArgumentException($"{name} needs {least} elements in it, and it has {array.Elements}.", label);
    }

    readonly void Distinct(
        ResidentArray? array, ResidentArray? other, [CallerArgumentExpression(nameof(array))] string label = "")
    {
        if (array != null && other != null && array.Overlaps(other))
            throw new ArgumentException($"{name} also writes this array as another argument. Pass two arrays.", label);
    }

    // Results can take the place of their own items, but would otherwise overwrite some that are yet to be read.
    readonly void SameOrApart(
        ResidentArray output, ResidentArray? input, [CallerArgumentExpression(nameof(output))] string label = "")
    {
        if (input != null && output.Overlaps(input) && (output.Offset, output.Size) != (input.Offset, input.Size))
            throw new ArgumentException($"{name} cannot write to a slice that partly overlaps its input.", label);
    }

    /// <param name="returned">Where a reduction's result goes, if not to a resident array.</param>
    [MethodImpl(Call.Hot)]
    void Run(Span<byte> returned = default)
    {
        // The count is read more than once, and in between the results would overwrite it.
        Distinct(count.Source, inPlace ? items : results, nameof(count));
        Distinct(count.Source, inPlace ? values : resultValues, nameof(count));
        CollectiveLauncher launcher = runner.CollectiveOf(name, items.ElementType, secondType);
        Gpu? gpu = runner.GpuFor(settings);
        using Gpu.Scope scope = gpu?.Enter() ?? default;
        IntPtr stream = gpu == null ? 0 : settings.Stream;
        Capture? capture = stream == 0 ? null : Capture.On(stream);
        if (stream != 0) CheckCapture(stream, capture, !returned.IsEmpty);
        bool waits = stream == 0 || !returned.IsEmpty;

        using CallProfile? profile =
            Profile.IsOn ? CallProfile.Begin($"{name}<{items.ElementType.Name}>", gpu, stream) : null;
        using Turn turn = Turn.Rent();
        void Claim(ResidentArray? array, bool writes) =>
            turn.Wanted.Add(array?.Whole, writes || array?.Whole.MustMoveTo(gpu) == true);
        Claim(items, inPlace);
        Claim(values, inPlace);
        Claim(results, writes: true);
        Claim(resultValues, writes: true);
        Claim(count.Source, writes: false);
        turn.Start();

        IntPtr Address(ResidentArray? array) => array == null ? 0 : (nint)array.Offset + (gpu == null
            ? ResidentArray.AddressOf(array.Whole.UseHost(writes: false))
            : array.Whole.UseDevice(gpu, stream != 0, upload: capture == null));
        void Note(ResidentArray? array, IntPtr address, bool writes)
        {
            if (array == null) return;
            if (capture != null) capture.Use(array.Whole, address - (nint)array.Offset, writes);
            else if (gpu != null) array.Whole.NoteLaunch(writes, waits);
            else if (writes) array.Whole.UseHost(writes: true);
        }

        Arguments sent = arguments;
        (sent.Items, sent.Values) = (Address(items), Address(values));
        (sent.Results, sent.ResultValues) = (Address(results), Address(resultValues));
        IntPtr counts = Address(count.Source);
        sent.CountAt = counts + (nint)count.Index * sizeof(int);

        Pack pack = threadPack ??= new Pack();
        pack.Gpu = gpu;
        bool inFlight = false;
        try
        {
            // The device writes straight into page-locked memory.
            if (!returned.IsEmpty) sent.Results = (IntPtr)pack.RentMirrored(returned.Length).Host;
            var launch = new Launch { Stream = stream, Flags = Launch.Query };
            using (Timing.OfWaiting()) Check(launcher.Run(&launch, &sent, gpu), launch);
            launch.Flags = 0;
            launch.Workspace = pack.RentBuffer(Math.Max(launch.WorkspaceBytes, 1)).Address;
            // A graph keeps the steps that are recorded, even if a later one fails.
            capture?.Adopt(pack.Blocks);
            inFlight = gpu != null && capture == null;
            using (Timing.OfKernels(stream)) Check(launcher.Run(&launch, &sent, gpu), launch);

            Note(items, sent.Items, inPlace);
            Note(values, sent.Values, inPlace);
            Note(results, sent.Results, writes: true);
            Note(resultValues, sent.ResultValues, writes: true);
            Note(count.Source, counts, writes: false);
            using Timing timing = Timing.OfWaiting();
            if (inFlight && !waits) gpu!.ReturnLater(pack.Blocks, stream);
            else if (inFlight && Driver.cuStreamSynchronize(stream) is not 0 and var error)
                throw CudaException.From(error, $"finish {name}");
            inFlight = false;
            // A result is not to be trusted after a queued kernel has faulted.
            if (stream != 0 && waits) gpu!.ThrowQueuedFault();
            if (gpu != null) Profile.Downloaded(returned.Length);
            new Span<byte>((void*)sent.Results, returned.Length).CopyTo(returned);
        }
        finally
        {
            if (inFlight) Driver.cuStreamSynchronize(stream);
            pack.Reset();
        }
    }

    readonly void CheckCapture(IntPtr stream, Capture? capture, bool returns)
    {
        if (capture != null && returns)
            throw new InvalidOperationException(
                $"{name} cannot be captured in a graph, because it returns its result. Use {name}Into.");
        if (capture == null && Capture.IsCapturing(stream))
            throw new InvalidOperationException(
                $"{name} needs memory that has to live as long as the graph. Start the capture with" +
                " cuda.StreamBeginCapture.");
    }

    readonly void Check(cudaError_t error, in Launch launch)
    {
        if (error == 0) return;
        string advice = CudaException.Advice(error, $"run {name}");
        throw new CudaException(error, $"Could not run {name}: {Marshal.PtrToStringUTF8(launch.Error)}.{advice}");
    }
}
