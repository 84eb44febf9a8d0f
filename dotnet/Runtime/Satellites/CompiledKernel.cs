using System.Collections.Concurrent;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>An entry point of a satellite, with everything that a call needs worked out.</summary>
internal sealed unsafe class CompiledKernel
{
    public readonly Satellite Satellite;
    public readonly KernelEntry Entry;
    public readonly MethodInfo Method;
    public readonly Argument[] Arguments;
    /// <summary>
    /// The indices of the by-reference arguments, largest value first, as it may contain a later one.
    /// </summary>
    public readonly int[] References;
    /// <summary>Each static field that it sends, as <see cref="Claims"/> know it.</summary>
    public readonly (object Identity, bool IsWritten)[] Statics;
    public readonly FlatArguments? Flat;
    /// <summary>Null if every launch needs the same.</summary>
    public readonly LaunchNeeds? Needs;
    /// <summary>The argument block, and what a launch through the driver keeps after it.</summary>
    public readonly int BlockBytes;

    readonly Launcher? launcher;
    readonly delegate* unmanaged<Launch*, byte*, int> wrapper;
    readonly ConcurrentDictionary<Type, ClassLayout> classes = [];
    readonly ConcurrentDictionary<(Type Array, Type Declared), ArrayBox?> boxes = [];
    readonly ConcurrentDictionary<string, Signature> signatures = [];
    string? name;

    public CompiledKernel(Satellite satellite, KernelEntry entry, MethodInfo method)
    {
        (Satellite, Entry, Method) = (satellite, entry, method);
        if (entry.VectorBits != 0) VectorWidth.Require(entry.VectorBits, satellite);
        launcher = Launcher.Of(satellite, entry);
        if (launcher == null) wrapper = (delegate* unmanaged<Launch*, byte*, int>)satellite.Export(entry.Symbol);
        BlockBytes = Math.Max(entry.Size, launcher?.FrameBytes ?? 0);
        var parameters = new Queue<ParameterInfo>(method.GetParameters());
        Arguments = Array.ConvertAll(entry.Arguments, argument => argument.Source switch
        {
            // A delegate's target is the first argument of an extension method.
            ArgumentSource.This when method.IsStatic => DescribeParameter(argument, parameters.Dequeue()),
            ArgumentSource.This => Describe(argument, method.DeclaringType!, "this"),
            ArgumentSource.Captured => DescribeCaptured(argument),
            ArgumentSource.From or ArgumentSource.To => Describe(argument, parameters.Last().ParameterType, "index"),
            ArgumentSource.Result => Describe(argument, method.ReturnType, "result"),
            ArgumentSource.Parameter => DescribeParameter(argument, parameters.Dequeue()),
            _ => DescribeStatic(argument),
        });
        Statics = [.. Arguments.Where(it => it.Static != null).Select(it => (StaticFields.IdentityOf(it.Static!), it.WritesBack))];
        foreach (var (argument, routine) in entry.Overwrites)
            Arguments[argument].MayBeOverwritten(Routine.Of(satellite.Manifest, routine)!);
        Flat = entry.BlockAddress == null ? FlatArguments.Of(Arguments) : null;
        References = [.. Enumerable.Range(0, Arguments.Length)
            .Where(i => Arguments[i].Entry.ByRef)
            .OrderByDescending(i => (Arguments[i].Layout.ManagedSize, Arguments[i].Layout.Nesting))];
        Needs = LaunchNeeds.Prepare(this);
    }

    public string Name => name ??= FindName();

    string FindName()
    {
        if (Entry.Call == CallKind.Wrap) return $"{Method.DeclaringType!.Name}.{Entry.Name}";
        // The lambdas of one method are all named after it.
        bool isShared = Array.Exists(Satellite.Manifest.Kernels, other => other.Name == Entry.Name && other.Line != Entry.Line);
        return isShared && Entry.Line > 0 ? $"{Entry.Name}:{Entry.Line}" : Entry.Name;
    }

    public bool UsesDriver => launcher != null;

    /// <summary>
    /// Launches the kernel, through the driver or else by the satellite's export. Gives 0 or an error code.
    /// </summary>
    [MethodImpl(Call.Hot)]
    public int Wrapper(Launch* launch, byte* arguments, Pack memory)
    {
        Satellite.ThrowIfEdited();
        using Timing timing = launcher != null ? Timing.OfWaiting() : Timing.OfKernels(launch->Stream);
        if (launcher != null) return (int)launcher.Run(launch, arguments, memory);
        VectorRegisters.ClearUpperHalves();
        int code = wrapper(launch, arguments);
        if (CallProfile.Current is { } profile) NoteExportedLaunch(profile, launch, memory);
        return code;
    }

    // A wrapper leaves the geometry that it chose. The CPU's workers each take whole blocks, or a share of a loop.
    void NoteExportedLaunch(CallProfile profile, Launch* launch, Pack memory)
    {
        long blocks = Geometry.Volume(launch->Grid);
        if (profile.Gpu != null) profile.NoteLaunch(Entry.Plan == null ? blocks * Geometry.Volume(launch->Block) : 0);
        else
        {
            profile.BytesToDevice += memory.PackedBytes;
            long workers = profile.DeviceThreads = Satellite.CpuWorkers;
            profile.NoteLaunch(blocks == 0 || Entry.Forks || Entry.Plan != null ? workers : Math.Min(blocks, workers));
        }
    }

    /// <summary>Null, with nothing done, unless this launch is a plan that goes through the driver.</summary>
    public PlanRun? TryStartPlan(Launch* launch, byte* arguments, Pack memory, AsyncLane lane)
    {
        Satellite.ThrowIfEdited();
        return launcher?.TryStartPlan(launch, arguments, memory, lane);
    }

    Argument Describe(ArgumentEntry entry, Type type, string label) =>
        new(entry, Satellite.LayoutOf(entry.Type, type), label);

    Argument DescribeParameter(ArgumentEntry entry, ParameterInfo parameter) =>
        Describe(entry, Conversions.ValueType(parameter), parameter.Name ?? entry.Name);

    Argument DescribeCaptured(ArgumentEntry entry)
    {
        FieldInfo variable = Layout.FieldOf(Method.DeclaringType!, entry.Path[0]);
        foreach (string name in entry.Path.Skip(1)) variable = Layout.FieldOf(variable.FieldType, name);
        return Describe(entry, variable.FieldType, variable.Name switch
        {
            "<>4__this" or "$VB$Me" => "this",
            _ => Layout.SourceName(variable).Replace("$VB$Local_", ""),
        });
    }

    Argument DescribeStatic(ArgumentEntry entry)
    {
        Type owner = Satellite.TypeNamed(entry.Owner);
        FieldInfo field = Layout.FieldOf(owner, entry.Name);
        Argument argument = Describe(entry, field.FieldType, $"{owner.Name}.{Layout.SourceName(field)}");
        argument.Static = field;
        return argument;
    }

    /// <summary>The layout of an object's class, or null if the satellite does not have it.</summary>
    public ClassLayout? ClassOf(object instance)
    {
        Type type = instance.GetType();
        if (classes.TryGetValue(type, out ClassLayout? layout)) return layout;
        return Satellite.FindClass(type) is { } entry
            ? classes.GetOrAdd(type, new ClassLayout(this, entry, instance))
            : null;
    }

    public ArrayBox? BoxFor(Type array, Type declared) =>
        boxes.GetOrAdd((array, declared), static (key, self) => ArrayBox.Find(self, key.Array, key.Declared), this);

    /// <param name="rawPointers">For each parameter, whether an address is passed in place of an array.</param>
    public Signature SignatureFor(bool[] rawPointers) =>
        signatures.GetOrAdd(string.Concat(rawPointers), _ => new Signature(this, rawPointers));
}
