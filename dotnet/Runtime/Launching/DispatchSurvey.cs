using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Finds the targets of virtual and delegate calls that one launch can reach, from the classes and the delegates among
/// its arguments. A target can use more fields, which can hold more objects, so this repeats until nothing is new.
/// </summary>
internal sealed unsafe class DispatchSurvey : IDisposable
{
    [ThreadStatic] static DispatchSurvey? idle;

    readonly HashSet<int> tags = [], targets = [], data = [], dispatchers = [];
    readonly List<int> reached = [];
    readonly HashSet<long> passed = [];
    readonly HashSet<object> seen = new(ReferenceEqualityComparer.Instance);
    readonly Stack<(object Value, Layout? Element)> unvisited = new();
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
        for (int i = 0; i < kernel.Arguments.Length; i++)
        {
            Layout layout = kernel.Arguments[i].Layout;
            if (layout.IsPlain || isRawPointer[i]) continue;
            if (kernel.Arguments[i].Static == null) Visit(layout, ref *values[i]);
            else if (needs.IsSent(i, this)) Visit(layout, ref needs.AddressOf(i));
        }
        while (!HasMetAll && unvisited.TryPop(out var next))
        {
            if (next.Element is { } element) VisitElements((Array)next.Value, element);
            else VisitMembers(kernel.ClassOf(next.Value)!.Members, ref Bytes.OfObject(next.Value));
        }
        unvisited.Clear();
        seen.Clear();
    }

    // What cannot be sent is passed over here. The marshaller reports it, with its path.
    void Visit(Layout layout, ref byte value)
    {
        if (layout.IsPlain) return;
        if (layout.Kind == TypeKind.Struct)
        {
            VisitMembers(layout.Members, ref value);
            return;
        }
        object? reference = Bytes.AsReference(ref value);
        if (layout.Kind == TypeKind.Object) VisitObject(reference);
        else if (reference is Delegate function)
        {
            if (kernel.Satellite.TryGetMethodId(function.Method, out long id)) Meet(id);
            VisitObject(function.Target);
        }
        else if (reference is Array array && !layout.Element.IsPlain && seen.Add(array))
            unvisited.Push((array, layout.Element));
        // Reading a resident array could wait for this very call, so it may hold anything.
        else if (reference is ResidentArray && layout.Element.HoldsReferences)
            foreach (long id in needs.Tags.Keys) Meet(id);
    }

    void VisitObject(object? value)
    {
        if (value == null || kernel.ClassOf(value) is not { } layout) return;
        Meet(layout.Entry.Id);
        if (Array.Exists(layout.Members, static member => !member.Layout.IsPlain) && seen.Add(value))
            unvisited.Push((value, null));
    }

    void VisitMembers(Member[] members, ref byte start)
    {
        foreach (Member member in members) Visit(member.Layout, ref Unsafe.Add(ref start, member.Managed));
    }

    void VisitElements(Array array, Layout element)
    {
        ref byte first = ref Bytes.OfArray(array);
        for (long i = 0, count = array.LongLength; i < count && !HasMetAll; i++)
            Visit(element, ref Unsafe.Add(ref first, (nint)(i * element.ManagedSize)));
    }

    void Meet(long id)
    {
        if (needs.Tags.TryGetValue(id, out int tag) && passed.Add(id)) tags.Add(tag);
    }
}
