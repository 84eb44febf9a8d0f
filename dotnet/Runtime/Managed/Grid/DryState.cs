namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The variables of all calls that are under way in a <see cref="DryRun"/>, and the stack of the innermost.</summary>
internal sealed class DryState
{
    /// <summary>Locals are numbered from 0, arguments from -1 down, and new objects from this on, by their instruction.</summary>
    const int FirstObject = 1 << 16;

    Dictionary<Fact.Variable, Fact> variables = [];
    List<Fact> stack = [];

    public Fact Top => stack[^1];

    public static Fact.Variable Argument(int frame, int number) => new(frame, -1 - number);

    public static Fact.Variable MadeAt(int frame, int offset) => new(frame, FirstObject + offset);

    public DryState Copy() => new() { variables = new(variables), stack = [.. stack] };

    public DryState Enter(int frame, Fact[] arguments)
    {
        var callee = new DryState { variables = new(variables) };
        for (int i = 0; i < arguments.Length; i++) callee.variables[Argument(frame, i)] = arguments[i];
        return callee;
    }

    public DryState Leave(int frame, DryState caller) => new()
    {
        variables = variables.Where(pair => pair.Key.Frame != frame || pair.Key.Number >= FirstObject).ToDictionary(),
        stack = [.. caller.stack, .. stack],
    };

    public void Push(Fact value) => stack.Add(value);

    public Fact Pop() => Pop(1)[0];

    public Fact[] Pop(int count)
    {
        Fact[] values = [.. stack[^count..]];
        stack.RemoveRange(stack.Count - count, count);
        return values;
    }

    public Fact Load(Fact address) => address switch
    {
        Fact.Variable variable => variables.GetValueOrDefault(variable, Fact.Unknown),
        Fact.Reference reference => reference.Value,
        Fact.Member { Owner: Fact.Instance or Fact.Assigned } member => member.Owner.Read(member.Field),
        Fact.Member member => Load(member.Owner).Read(member.Field),
        _ => Fact.Unknown,
    };

    /// <summary>False if that may be memory of the host's.</summary>
    public bool TryStore(Fact address, Fact value)
    {
        if (address is Fact.Member member) return TryStore(member.Owner, Load(member.Owner).With(member.Field, value));
        if (address is Fact.Variable variable) variables[variable] = value;
        return address is Fact.Variable or Fact.Scratch;
    }

    /// <summary>Makes this hold for another way to the same instruction too, and says whether it has changed.</summary>
    public bool Absorb(DryState other, bool widens)
    {
        bool hasChanged = false;
        Fact Join(Fact? own, Fact incoming)
        {
            // C# reads no variable that one of the ways has left unassigned.
            Fact joined = own?.Join(incoming, widens) ?? incoming;
            hasChanged |= joined != own;
            return joined;
        }

        foreach (var (variable, value) in other.variables) variables[variable] = Join(variables.GetValueOrDefault(variable), value);
        for (int i = 0; i < stack.Count; i++) stack[i] = Join(stack[i], other.stack[i]);
        return hasChanged;
    }
}
