using System.Reflection;
using System.Reflection.Emit;
using System.Reflection.Metadata;
using static System.Reflection.Metadata.ILOpCode;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Interprets a kernel's IL with an interval for each integer, for all the threads from some block on along one axis at once. It
/// runs none of the kernel, and finds which reads and writes of memory those threads may get to.
/// </summary>
internal sealed partial class DryRun(MethodInfo kernel, object?[] arguments, int[] block, int[] grid, int axis)
{
    const int MostSteps = 200_000;

    /// <summary>An instruction, in a call that <see cref="frames"/> has numbered.</summary>
    public readonly record struct Site(int Frame, int Offset);

    /// <summary>The writes are among the accesses.</summary>
    public sealed record Reach(HashSet<Site> Writes, HashSet<Site> Accesses);

    readonly Dictionary<(Site, MethodBase), int> frames = [];
    /// <summary>The tests of grid-stride loops. They bound nothing, though that shows only in a loop's second turn.</summary>
    readonly HashSet<Site> strideTests = [];
    Reach reach = null!;
    int firstBlock, steps;

    /// <summary>Whether a test of an index that may have wrapped counts as a bound.</summary>
    public bool TrustsScaled { get; set; }

    /// <summary>Whether the block's position is compared with a number that is known.</summary>
    public bool HasBound { get; private set; }

    public bool HasScaledBound { get; private set; }

    public bool HasGivenUp { get; private set; }

    public bool Strides => strideTests.Count > 0;

    public Reach From(int firstBlock)
    {
        (this.firstBlock, steps, reach) = (firstBlock, 0, new([], []));
        ParameterInfo[] parameters = kernel.GetParameters();
        int self = arguments.Length - parameters.Length;
        Fact Describe(object? value, int i) =>
            i >= self && parameters[i - self].ParameterType.IsByRef ? new Fact.Reference(Fact.Of(value)) : Fact.Of(value);
        if (!HasGivenUp) Interpret(kernel, 0, 0, [.. arguments.Select(Describe)], new DryState());
        return HasGivenUp ? new([default], [default]) : reach;
    }

    /// <summary>The state after a call, with its result on the stack, or null if it does not return.</summary>
    DryState? Interpret(MethodBase method, int frame, int depth, Fact[] passed, DryState caller)
    {
        IlInstruction[] code = MethodCode.Of(method).Instructions;
        Dictionary<int, int> indices = code.Select((instruction, index) => (instruction.Offset, index)).ToDictionary();
        HashSet<int> labels = [.. code.SelectMany(instruction => instruction.Targets)];
        var (states, work) = (new Dictionary<int, DryState>(), new SortedSet<int>());
        void Flow(DryState state, int from, int to)
        {
            if (states.TryAdd(to, state.Copy()) || states[to].Absorb(state, widens: to <= from)) work.Add(to);
        }

        DryState? returned = null;
        Flow(caller.Enter(frame, passed), -1, 0);
        while (work.Count > 0 && !HasGivenUp)
        {
            int start = work.Min;
            work.Remove(start);
            DryState? state = states[start].Copy();
            for (int index = indices[start]; state != null; index++)
            {
                IlInstruction instruction = code[index];
                var site = new Site(frame, instruction.Offset);
                HasGivenUp |= ++steps > MostSteps;
                if (instruction.Code == Ret)
                {
                    if (returned == null) returned = state;
                    else returned.Absorb(state, widens: false);
                    break;
                }
                if (instruction.Encoded.FlowControl is FlowControl.Throw or FlowControl.Return) break;
                if (instruction.Targets.Length > 0)
                {
                    Interval jumps = Jumps(instruction, site, state);
                    foreach (int target in jumps.MayBeNonZero ? instruction.Targets : []) Flow(state, instruction.Offset, target);
                    if (!jumps.MayBeZero) break;
                }
                else if (instruction.Code is ILOpCode.Call or Callvirt or Newobj or Calli) state = Invoke(instruction, site, depth, state);
                else Execute(instruction, site, state);
                if (state == null || !labels.Contains(instruction.End)) continue;
                Flow(state, instruction.Offset, instruction.End);
                break;
            }
        }
        return returned?.Leave(frame, caller);
    }

    Interval Jumps(IlInstruction branch, Site site, DryState state) => branch.Code switch
    {
        Br or Leave => Interval.Exactly(1),
        Brtrue => state.Pop().AsInterval,
        Brfalse => state.Pop().AsInterval.EqualTo(Interval.Exactly(0)),
        Switch => state.Pop().AsInterval.Unsigned.Below(Interval.Exactly(branch.Number)),
        _ => Compare(branch.Code, site, state),
    };

    Interval Compare(ILOpCode code, Site site, DryState state)
    {
        static bool IsKnown(Interval bound) => double.IsFinite(bound.High);
        Interval b = state.Pop().AsInterval, a = state.Pop().AsInterval;
        Origin origin = a.Origin | b.Origin;
        bool isEquality = code is Beq or Bne_un or Ceq, isScaled = origin.HasFlag(Origin.Scaled);
        if (origin.HasFlag(Origin.GridSize | Origin.BlockIndex) && !isEquality) strideTests.Add(site);
        if (origin.HasFlag(Origin.GridSize) || strideTests.Contains(site)) return Interval.Boolean;
        if (origin.HasFlag(Origin.BlockIndex) && !isEquality && (IsKnown(a) || IsKnown(b)))
            (HasBound, HasScaledBound) = (HasBound || !isScaled, HasScaledBound || isScaled);
        if (isScaled && !TrustsScaled) return Interval.Boolean;

        if (code is Bge_un or Bgt_un or Ble_un or Blt_un or Cgt_un or Clt_un) (a, b) = (a.Unsigned, b.Unsigned);
        return code switch
        {
            Beq or Ceq => a.EqualTo(b),
            Bne_un => a.EqualTo(b).Negation,
            Blt or Blt_un or Clt or Clt_un => a.Below(b),
            Bgt or Bgt_un or Cgt or Cgt_un => b.Below(a),
            Bge or Bge_un => a.Below(b).Negation,
            _ => b.Below(a).Negation,
        };
    }

    void Execute(IlInstruction instruction, Site site, DryState state)
    {
        var (code, field) = (instruction.Code, instruction.Member as FieldInfo);
        Fact.Variable variable = code is Ldarg or Ldarga or Starg
            ? DryState.Argument(site.Frame, (int)instruction.Number)
            : new(site.Frame, (int)instruction.Number);
        switch (code)
        {
            case Ldc_i4 or Ldc_i8: state.Push(Interval.Exactly(instruction.Number)); break;
            case Ldarg or Ldloc: state.Push(state.Load(variable)); break;
            case Ldarga or Ldloca: state.Push(variable); break;
            case Starg or Stloc: state.TryStore(variable, state.Pop()); break;
            case Dup: state.Push(state.Top); break;
            case Castclass or Box or Unbox_any: break;
            case Ceq or Cgt or Cgt_un or Clt or Clt_un: state.Push(Compare(code, site, state)); break;
            case Ldfld when field != null: state.Push(state.Load(new Fact.Member(state.Pop(), field))); break;
            case Ldflda when field != null: state.Push(new Fact.Member(state.Pop(), field)); break;
            case Ldsfld when field != null: state.Push(Fact.Of(KernelScan.ReadStatic(field))); break;
            case Ldsflda when field != null: state.Push(new Fact.Reference(Fact.Of(KernelScan.ReadStatic(field)))); break;
            case Ldftn when instruction.Member is MethodInfo method: state.Push(new Fact.Function(method, Fact.Unknown)); break;
            case Ldlen: state.Push(state.Pop() is Fact.Instance { Value: Array array } ? Interval.Exactly(array.Length) : Fact.Unknown); break;
            case Newarr or Localloc:
                state.Pop();
                state.Push(new Fact.Scratch());
                break;
            case Ldobj or (>= Ldind_i1 and <= Ldind_ref):
                if (state.Top is Interval) reach.Accesses.Add(site);
                state.Push(state.Load(state.Pop()));
                break;
            case Ldelem or (>= Ldelema and <= Ldelem_ref): state.Push(Element(code, site, state)); break;
            case Stelem or (>= Stelem_i and <= Stelem_ref):
                if (state.Pop(3)[0] is not Fact.Scratch) NoteWrite(site);
                break;
            case Initobj: Store(state.Pop(), Fact.Unknown, site, state); break;
            case Stfld or Stobj or Stind_i or (>= Stind_ref and <= Stind_r8):
                Fact value = state.Pop(), place = state.Pop();
                Store(field == null ? place : new Fact.Member(place, field), value, site, state);
                break;
            default:
                if (code is Cpblk or Initblk or Cpobj || code == Stsfld && field?.DeclaringType!.Name is not ['<', '>', ..]) NoteWrite(site);
                Fact[] operands = state.Pop(PopCount(instruction.Encoded.StackBehaviourPop));
                if (instruction.Encoded.StackBehaviourPush != StackBehaviour.Push0)
                    state.Push(operands switch
                    {
                        [Fact.Scratch scratch, ..] => scratch,
                        [Interval a] => a.Apply(code),
                        [Interval a, Interval b] => a.Apply(code, b),
                        _ => Fact.Unknown,
                    });
                break;
        }
    }

    /// <summary>As in the compiler, the only element that is known is the first row of a jagged array.</summary>
    Fact Element(ILOpCode code, Site site, DryState state)
    {
        Fact index = state.Pop(), array = state.Pop();
        if (array is Fact.Scratch) return code == Ldelema ? array : Fact.Unknown;
        reach.Accesses.Add(site);
        return (array, index) is (Fact.Instance { Value: Array[] and [var row, ..] }, Interval { Low: 0, High: 0 }) && code != Ldelema
            ? Fact.Of(row)
            : Fact.Unknown;
    }

    void Store(Fact address, Fact value, Site site, DryState state)
    {
        if (!state.TryStore(address, value)) NoteWrite(site);
    }

    void NoteWrite(Site site)
    {
        reach.Writes.Add(site);
        reach.Accesses.Add(site);
    }

    /// <summary>Each is named after what it pops, as in <c>Popref_popi</c>.</summary>
    static int PopCount(StackBehaviour pops) => pops == StackBehaviour.Pop0 ? 0 : 1 + pops.ToString().Count(letter => letter == '_');
}
