using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>How many threads a launch gets, where the arguments decide that.</summary>
internal enum ThreadRule
{
    AsCompiled,
    /// <summary>Nothing that was passed reads a thread index, so there is one thread unless more are asked for.</summary>
    OneByDefault,
    /// <summary>Something that was passed has a <c>Parallel.For</c>, so the kernel must run once.</summary>
    One,
}

/// <summary>
/// Launches a kernel whose needs depend on its arguments. A kernel holds the code of every class and delegate that the
/// host might pass, but one that is not passed must cost nothing: its static fields are not sent, its static
/// constructors do not run, its thread indices do not change the geometry, and the call does not wait for its text.
/// </summary>
internal sealed unsafe class LaunchNeeds
{
    public readonly NeedsEntry Entry;
    /// <summary>The tag of each class and method that makes a difference to this kernel, by its id.</summary>
    public readonly Dictionary<long, int> Tags = [];

    readonly CompiledKernel kernel;
    /// <summary>The static arguments that may be left out, which the stub must not touch. Each maps to its datum.</summary>
    readonly Dictionary<int, int> optionalStatics;
    /// <summary>Those, and the ones whose static constructor has thrown.</summary>
    readonly int[] deferred;
    readonly int[] optionalData;
    readonly StaticAddress?[] addresses;
    readonly bool[] isInitialized;
    readonly List<(bool[] IsUsed, ThreadRule Threads, bool Prints, CompiledKernel Kernel)> variants = [];

    LaunchNeeds(CompiledKernel kernel, NeedsEntry entry)
    {
        (this.kernel, Entry) = (kernel, entry);
        optionalStatics = entry.Statics.ToDictionary(item => item.Argument, item => item.Data);
        deferred = [.. Enumerable.Range(0, kernel.Arguments.Length).Where(i => optionalStatics.ContainsKey(i) || HasFailed(i))];
        optionalData = [.. entry.Fields.Select(item => item.Data), .. optionalStatics.Values];
        addresses = new StaticAddress[kernel.Arguments.Length];
        isInitialized = new bool[Dispatch.Targets.Length];

        var (seen, work) = (new HashSet<int>(), new Stack<int>(entry.Dispatchers));
        while (work.TryPop(out int dispatcher))
        {
            if (!seen.Add(dispatcher)) continue;
            foreach (var (tag, target) in Dispatch.Dispatchers[dispatcher])
            {
                if (Dispatch.Tags[tag] != 0) Tags[Dispatch.Tags[tag]] = tag;
                Array.ForEach(Dispatch.Targets[target].Dispatchers, work.Push);
            }
        }
    }

    public DispatchEntry Dispatch => kernel.Satellite.Manifest.Dispatch;

    /// <summary>Runs the static constructors that every launch needs. Gives null if there is no more to do.</summary>
    public static LaunchNeeds? Prepare(CompiledKernel kernel)
    {
        if (kernel.Entry.Needs is not { } entry) return null;
        foreach (var (name, isChecked) in entry.Initializes)
            StaticConstructors.Run(kernel.Satellite.TypeNamed(name), isChecked);
        var needs = new LaunchNeeds(kernel, entry);
        return entry.Dispatchers.Length > 0 || needs.deferred.Length > 0 ? needs : null;
    }

    /// <summary>Whether an argument's address is left for <see cref="Invoke"/> to fill in.</summary>
    public bool Defers(int argument) => Array.BinarySearch(deferred, argument) >= 0;

    public void Invoke(HybRunner runner, in Settings settings, bool[] isRawPointer, byte** values)
    {
        while (true)
        {
            using DispatchSurvey survey = DispatchSurvey.Of(this, isRawPointer, values);
            if (PinAndInvoke(0, survey, runner, settings, isRawPointer, values)) return;
        }
    }

    // Each level of the recursion keeps one static field pinned.
    bool PinAndInvoke(
        int next, DispatchSurvey survey, HybRunner runner, in Settings settings, bool[] isRawPointer, byte** values)
    {
        for (; next < deferred.Length; next++)
        {
            int index = deferred[next];
            if (IsSent(index, survey))
                fixed (byte* address = &AddressOf(index))
                {
                    values[index] = address;
                    return PinAndInvoke(next + 1, survey, runner, settings, isRawPointer, values);
                }
            // The kernel does not get to use this one, so its default value will do.
            int bytes = kernel.Arguments[index].Layout.ManagedSize;
#pragma warning disable CA2014 // Each must outlive the loop.
            byte* zeros = stackalloc byte[bytes];
#pragma warning restore CA2014
            Unsafe.InitBlock(values[index] = zeros, 0, (uint)bytes);
        }
        return Call.TryInvoke(runner, settings, VariantFor(survey), isRawPointer, values, survey);
    }

    public bool IsSent(int argument, DispatchSurvey survey) =>
        (!optionalStatics.TryGetValue(argument, out int data) || survey.Uses(data)) && !HasFailed(argument);

    bool HasFailed(int argument) =>
        kernel.Arguments[argument].Static is { } field && StaticConstructors.FailureOf(field.DeclaringType!) != null;

    public ref byte AddressOf(int argument) =>
        ref (addresses[argument] ??= StaticFields.AddressOf(kernel.Arguments[argument].Static!))();

    /// <summary>Runs the static constructors that a target needs.</summary>
    public void Initialize(int target)
    {
        if (Volatile.Read(ref isInitialized[target])) return;
        foreach (var (name, isChecked) in Dispatch.Targets[target].Initializes)
        {
            foreach (var hazard in Entry.Hazards)
                if (hazard.Class == name) Notices.Tell(hazard.Reason);
            StaticConstructors.Run(kernel.Satellite.TypeNamed(name), isChecked);
        }
        Volatile.Write(ref isInitialized[target], true);
    }

    ThreadRule ThreadsFor(DispatchSurvey survey)
    {
        if (Entry.RunsOnce) return ThreadRule.AsCompiled;
        if (survey.ReadsThreadIndex && survey.Loops)
            throw new ArgumentException(
                $"Cannot run {kernel.Name} with these arguments: it would read thread indices, and reach a parallel" +
                " loop by a virtual or delegate call. Move the loop out of it.");
        return survey.Loops ? ThreadRule.One : survey.ReadsThreadIndex ? ThreadRule.AsCompiled : ThreadRule.OneByDefault;
    }

    public static void Apply(ThreadRule threads, ref Launch launch)
    {
        static bool IsOpen(dim3 extent) => (extent.x | extent.y | extent.z) == 0;
        if (threads == ThreadRule.One || IsOpen(launch.Grid)) launch.Grid = 1;
        if (threads == ThreadRule.One || IsOpen(launch.Block)) launch.Block = 1;
    }

    public CompiledKernel VariantFor(DispatchSurvey survey) => VariantFor(survey, ThreadsFor(survey));

    /// <summary>The kernel without the fields that this launch does not use.</summary>
    public CompiledKernel VariantFor(DispatchSurvey survey, ThreadRule threads)
    {
        Span<bool> isUsed = stackalloc bool[optionalData.Length];
        for (int i = 0; i < isUsed.Length; i++) isUsed[i] = survey.Uses(optionalData[i]);
        lock (variants)
        {
            foreach (var known in variants)
                if (known.Threads == threads && known.Prints == survey.Prints && isUsed.SequenceEqual(known.IsUsed))
                    return known.Kernel;
            return AddVariant(isUsed.ToArray(), threads, survey);
        }
    }

    CompiledKernel AddVariant(bool[] isUsed, ThreadRule threads, DispatchSurvey survey)
    {
        HashSet<int> fields = [.. Entry.Fields.Where(item => !survey.Uses(item.Data)).Select(item => item.Id)];
        HashSet<int> statics = [.. Entry.Statics.Where(item => !survey.Uses(item.Data)).Select(item => item.Argument)];
        KernelEntry entry = kernel.Entry.Narrowed(fields, statics, threads, survey.Prints);
        var variant = new CompiledKernel(kernel.Satellite, entry, kernel.Method);
        variants.Add((isUsed, threads, survey.Prints, variant));
        return variant;
    }
}
