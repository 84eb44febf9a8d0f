using System.Reflection;
using System.Reflection.Metadata;

namespace Hybridizer.Runtime.CUDAImports.Host;

// A call is followed if it may hold a test or give a bound. Any other counts as a write, unless it is known to be pure.
internal sealed partial class DryRun
{
    const int DeepestCall = 8, SmallMethod = 40;

    DryState? Invoke(IlInstruction call, Site site, int depth, DryState state)
    {
        if (call.Member is not MethodBase callee)
        {
            HasGivenUp = true;
            return null;
        }
        bool isNew = call.Code == ILOpCode.Newobj;
        Fact[] passed = state.Pop(callee.GetParameters().Length + (callee.IsStatic || isNew ? 0 : 1));
        if (isNew) return Construct(callee, passed, site, depth, state);

        if (callee.Name == "Invoke" && passed is [Fact.Function function, .. var rest])
        {
            callee = function.Method;
            passed = callee.IsStatic && callee.GetParameters().Length == rest.Length ? rest : [function.Target, .. rest];
        }
        else if (MethodCode.IsDispatched(call) && MethodCode.IsApplications(callee.DeclaringType!))
        {
            Type? type = passed[0] is Fact.Instance instance ? instance.Value.GetType() : null;
            if (type == null || MethodCode.Implementation(type, (MethodInfo)callee) is not { } own) return Skip(callee, passed, site, state);
            callee = own;
        }

        if (callee.DeclaringType is { } owner && MethodCode.IsApplications(owner) && DeviceCalls.Rebound(callee) is { } ours)
        {
            if (DeviceCalls.AsRegister(ours) == null) return Skip(callee, passed, site, state);
            callee = ours;
        }
        if (Evaluate(callee, passed, state) is not { } result) return Follow(callee, passed, site, depth, state);
        state.Push(result);
        return state;
    }

    DryState? Construct(MethodBase constructor, Fact[] passed, Site site, int depth, DryState state)
    {
        if (passed is [var target, Fact.Function function] && constructor.DeclaringType!.IsSubclassOf(typeof(Delegate)))
        {
            state.Push(function with { Target = target });
            return state;
        }
        Fact.Variable made = DryState.MadeAt(site.Frame, site.Offset);
        state.TryStore(made, Fact.Unknown);
        DryState? after = Follow(constructor, [made, .. passed], site, depth, state);
        after?.Push(constructor.DeclaringType!.IsValueType ? after.Load(made) : made);
        return after;
    }

    DryState? Follow(MethodBase callee, Fact[] passed, Site site, int depth, DryState state)
    {
        if (depth == DeepestCall || !IsWorthFollowing(callee, passed, state)) return Skip(callee, passed, site, state);
        if (!frames.TryGetValue((site, callee), out int frame)) frames[(site, callee)] = frame = frames.Count + 1;
        return Interpret(callee, frame, depth + 1, passed, state);
    }

    static bool IsWorthFollowing(MethodBase callee, Fact[] passed, DryState state)
    {
        if (callee.DeclaringType is not { } owner) return false;
        bool isReadable = MethodCode.IsApplications(owner) || callee.Name == nameof(Math.DivRem)
            || owner.IsValueType && (callee.IsConstructor || MethodCode.IsRuntimes(owner) && owner.IsPublic);
        if (!isReadable || MethodCode.Of(callee).Instructions is not [_, ..] code) return false;
        return code.Length <= SmallMethod || passed.Any(value => value is Fact.Function || value.DependsOnGrid || state.Load(value).DependsOnGrid)
            || callee is MethodInfo method && ManagedKernel.Of(method).DirectTraits.HasFlag(CodeTraits.ReadsIndex);
    }

    DryState Skip(MethodBase callee, Fact[] passed, Site site, DryState state)
    {
        bool hasResult = callee is MethodInfo method && method.ReturnType != typeof(void);
        CodeTraits traits = callee is MethodInfo own && own.DeclaringType is { } owner && MethodCode.IsRuntimes(owner)
            ? ManagedKernel.Of(own).DirectTraits
            : CodeTraits.None;
        bool isLibrarys = callee.DeclaringType is { } type && !MethodCode.IsApplications(type);
        bool onlyReads = isLibrarys && callee.Name is "get_Item" or "Get";
        bool isPure = traits.HasFlag(CodeTraits.ReadsIndex) || isLibrarys && (callee.IsConstructor
            || hasResult && callee.IsStatic && callee.GetParameters().All(parameter => parameter.ParameterType is { IsValueType: true, IsByRefLike: false }));
        if (passed is not [Fact.Scratch, ..] && !isPure)
        {
            if (onlyReads) reach.Accesses.Add(site);
            else NoteWrite(site);
        }
        // It may assign a variable through a reference, but is trusted with the rest of a struct or a closure.
        foreach (var (parameter, value) in callee.GetParameters().Zip(passed[(callee.IsStatic ? 0 : 1)..]))
            if (Conversions.NeedsReference(parameter) && state.Load(value) is Interval) state.TryStore(value, Fact.Unknown);
        if (hasResult) state.Push(Fact.Unknown);
        return state;
    }

    /// <summary>The result of a method that is known here, or null.</summary>
    Fact? Evaluate(MethodBase callee, Fact[] passed, DryState state)
    {
        if (DeviceCalls.AsRegister(callee) is var (register, along)) return Register(register, along);
        if (MethodCode.AllocatesShared(callee)) return new Fact.Scratch();
        if (callee.DeclaringType is not { } owner || MethodCode.IsApplications(owner)) return null;
        Fact? self = passed is [var first, ..] ? first is Fact.Variable or Fact.Member or Fact.Reference ? state.Load(first) : first : null;
        return (callee.Name, self, passed) switch
        {
            ("Min", Interval a, [_, Interval b]) => a.Min(b),
            ("Max", Interval a, [_, Interval b]) => a.Max(b),
            // A nullable number that has a value is known as that number.
            ("get_Value" or "GetValueOrDefault", Interval { IsExact: true }, _) => self,
            ("get_HasValue", Interval { IsExact: true }, _) => Interval.Exactly(1),
            ("op_Implicit" or "AsSpan", Fact.Instance { Value: Array }, [_]) => self,
            ("get_Length", Fact.Instance { Value: Array array }, _) => Interval.Exactly(array.Length),
            ("GetLength", Fact.Instance { Value: Array array }, [_, Interval { IsExact: true, Low: >= 0 } rank]) when rank.Low < array.Rank =>
                Interval.Exactly(array.GetLength((int)rank.Low)),
            ("get_Length" or "get_LongLength" or "get_Count", Fact.Instance instance, _) when owner.IsInstanceOfType(instance.Value) =>
                Fact.Of(callee.Invoke(instance.Value, null)),
            _ => null,
        };
    }

    /// <summary>The axes before this one have their final size.</summary>
    Interval Register(Type register, int along)
    {
        if (register == typeof(threadIdx)) return new(0, block[along] - 1);
        if (register == typeof(blockDim)) return Interval.Exactly(block[along]);
        if (register == typeof(gridDim))
            return along < axis ? Interval.Exactly(grid[along]) : new(1, double.PositiveInfinity, along == axis ? Origin.GridSize : Origin.None);
        return along == axis ? new(firstBlock, double.PositiveInfinity, Origin.BlockIndex) : new(0, along < axis ? grid[along] - 1 : double.PositiveInfinity);
    }
}
