using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Finds the targets of virtual and delegate calls that one launch can reach, from the classes and the delegates among
/// its arguments. A target can use more fields, which can hold more objects, so this repeats until nothing is new.
/// </summary>
internal sealed unsafe class DispatchSurvey : IDisposable
{
    const int MaxListedClasses = 16, ElementsAtOnce = 256;

    [ThreadStatic] static DispatchSurvey? idle;

    readonly HashSet<int> tags = [], targets = [], data = [], dispatchers = [];
    readonly List<int> reached = [];
    readonly HashSet<long> passed = [];
    readonly VisitedSet seen = new();
    /// <summary>Objects, and arrays with the index at which to go on.</summary>
    readonly Stack<(object Value, Layout? Element, long First)> unvisited = new();
    /// <summary>The first classes that this walk has met. Most objects are of one of them.</summary>
    readonly List<(object Sample, ClassLayout Layout)> classes = [];
    LaunchNeeds needs = null!;
    CompiledKernel kernel = null!;
    long endings;

    public bool ReadsThreadIndex { get; private set; }
    public bool Loops { get; private set; }
    public bool Prints { get; private set; }

    public bool Uses(int datum) => data.Contains(datum);

    bool HasMetAll => passed.Count == needs.Tags.Count;

    public static DispatchSurvey Of(LaunchNeeds needs, bool[] isRawPointer, byte** values)
    {
        // A static constructor may launch a kernel too.
        DispatchSurvey survey = idle ?? new DispatchSurvey();
        idle = null;
        (survey.needs, survey.ReadsThreadIndex, survey.Loops, survey.Prints) = (needs, false, false, false);
        survey.endings = Turn.Endings;
        survey.Add(needs.Entry);
        int known;
        do
        {
            known = survey.data.Count;
            survey.VisitArguments(isRawPointer, values);
            survey.FollowDispatchers();
        } while (survey.data.Count > known && !survey.HasMetAll);
        return survey;
    }

    /// <summary>Whether another call has since put a class or a delegate that matters among the arguments.</summary>
    public bool IsStale(bool[] isRawPointer, byte** values)
    {
        int known = passed.Count;
        if (Turn.Endings != endings && !HasMetAll) VisitArguments(isRawPointer, values);
        return passed.Count > known;
    }

    public void Dispose()
    {
        tags.Clear();
        targets.Clear();
        data.Clear();
        dispatchers.Clear();
        reached.Clear();
        passed.Clear();
        (needs, kernel) = (null!, null!);
        idle = this;
    }

    void Add(CodeEntry code)
    {
        foreach (int tag in code.Makes) tags.Add(tag);
        foreach (int datum in code.Data) data.Add(datum);
        foreach (int dispatcher in code.Dispatchers)
            if (dispatchers.Add(dispatcher)) reached.Add(dispatcher);
        ReadsThreadIndex |= code.ReadsThreadIndex;
        Loops |= code.Loops;
        Prints |= code.Prints;
    }

    void FollowDispatchers()
    {
        for (int known = -1; known != tags.Count;)
        {
            known = tags.Count;
            for (int i = 0; i < reached.Count; i++)
                foreach (var (tag, target) in needs.Dispatch.Dispatchers[reached[i]])
                {
                    if (!tags.Contains(tag) || !targets.Add(target)) continue;
                    needs.Initialize(target);
                    Add(needs.Dispatch.Targets[target]);
                }
        }
    }

    void VisitArguments(bool[] isRawPointer, byte** values)
    {
        kernel = needs.VariantFor(this, ThreadRule.AsCompiled);
        bool isDone = false;
        while (!isDone)
            try
            {
                Walk(isRawPointer, values);
            }
            finally
            {
                unvisited.Clear();
                classes.Clear();
                isDone = seen.TryEndWalk();
            }
    }

    [MethodImpl(Call.Hot)]
    void Walk(bool[] isRawPointer, byte** values)
    {
        for (int i = 0; i < kernel.Arguments.Length; i++)
        {
            Layout layout = kernel.Arguments[i].Layout;
            if (layout.IsPlain || isRawPointer[i]) continue;
            if (kernel.Arguments[i].Static == null) Visit(layout, ref *values[i]);
            else if (needs.IsSent(i, this)) Visit(layout, ref needs.AddressOf(i));
        }
        while (!HasMetAll && unvisited.TryPop(out var next))
        {
            if (next.Element is { } element) VisitElements((Array)next.Value, element, next.First);
            else VisitMembers(MeetClassOf(next.Value)!.Members, ref Bytes.OfObject(next.Value));
        }
    }

    // What cannot be sent is passed over here. The marshaller reports it, with its path.
    [MethodImpl(Call.Hot)]
    void Visit(Layout layout, ref byte value)
    {
        if (layout.IsPlain || layout.Kind == TypeKind.Opaque) return;
        if (layout.Kind == TypeKind.Struct)
        {
            VisitMembers(layout.Members, ref value);
            return;
        }
        object? reference = Bytes.AsReference(ref value);
        if (layout.Kind == TypeKind.Object && reference is Array && kernel.BoxFor(reference.GetType(), layout.Type) is { } box)
        {
            Meet(box.Entry.Id);
            Visit(box.Array, ref value);
        }
        else if (layout.Kind == TypeKind.Object) VisitObject(reference);
        else if (reference is Delegate function)
        {
            if (kernel.Satellite.TryGetMethodId(function.Method, out long id)) Meet(id);
            VisitObject(function.Target);
        }
        else if (reference is Array array && !layout.Element.IsPlain && seen.Add(array))
            unvisited.Push((array, layout.Element, 0));
        // Reading a resident array could wait for this very call, so it may hold anything.
        else if (reference is ResidentArray && layout.Element.HoldsReferences)
            foreach (long id in needs.Tags.Keys) Meet(id);
    }

    [MethodImpl(Call.Inline)]
    void VisitObject(object? value)
    {
        if (value is not (null or Array) && MeetClassOf(value) is { HoldsReferences: true } && seen.Add(value))
            unvisited.Push((value, null, 0));
    }

    [MethodImpl(Call.Hot)]
    ClassLayout? MeetClassOf(object value)
    {
        foreach (ref var known in CollectionsMarshal.AsSpan(classes))
            if (known.Sample.GetType() == value.GetType()) return known.Layout;
        if (kernel.ClassOf(value) is not { } layout) return null;
        Meet(layout.Entry.Id);
        if (classes.Count < MaxListedClasses) classes.Add((value, layout));
        return layout;
    }

    [MethodImpl(Call.Hot)]
    void VisitMembers(Member[] members, ref byte start)
    {
        foreach (Member member in members)
            if (!member.Layout.IsPlain) Visit(member.Layout, ref Unsafe.Add(ref start, member.Managed));
    }

    // A few at a time, so that the work list stays short and what is on it is still in the cache.
    [MethodImpl(Call.Hot)]
    void VisitElements(Array array, Layout element, long first)
    {
        long end = Math.Min(first + ElementsAtOnce, array.LongLength);
        if (end < array.LongLength) unvisited.Push((array, element, end));
        ref byte start = ref Bytes.OfArray(array);
        for (long i = first; i < end; i++) Visit(element, ref Unsafe.Add(ref start, (nint)(i * element.ManagedSize)));
    }

    void Meet(long id)
    {
        if (needs.Tags.TryGetValue(id, out int tag) && passed.Add(id)) tags.Add(tag);
    }
}
