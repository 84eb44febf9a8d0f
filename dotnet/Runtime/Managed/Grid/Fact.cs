using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What <see cref="DryRun"/> knows of a value, over all the threads that it considers.</summary>
internal abstract record Fact
{
    public static readonly Interval Unknown = new(double.NegativeInfinity, double.PositiveInfinity);

    /// <summary>An object or a boxed struct of the host's.</summary>
    public sealed record Instance(object Value) : Fact
    {
        public bool Equals(Instance? other) => ReferenceEquals(Value, other?.Value);

        public override int GetHashCode() => 0;
    }

    /// <summary>A struct or a new object in which a field has been assigned.</summary>
    public sealed record Assigned(Fact Rest, FieldInfo Field, Fact Value) : Fact;

    /// <summary>The address of a thread's variable, or an object that the thread has made.</summary>
    public sealed record Variable(int Frame, int Number) : Fact;

    /// <summary>The address of a field.</summary>
    public sealed record Member(Fact Owner, FieldInfo Field) : Fact;

    /// <summary>The address of a variable of the host's.</summary>
    public sealed record Reference(Fact Value) : Fact;

    /// <summary>A new or shared array, or an address in one. Writing it has no effect outside the block.</summary>
    public sealed record Scratch : Fact;

    public sealed record Function(MethodInfo Method, Fact Target) : Fact;

    public Interval AsInterval => this as Interval ?? Unknown;

    /// <summary>Whether it follows from the block's position or from the size of the grid.</summary>
    public bool DependsOnGrid => this is Interval { Origin: not Origin.None }
        || this is Assigned own && (own.Value.DependsOnGrid || own.Rest.DependsOnGrid);

    public static Fact Of(object? value) => value switch
    {
        null or float or double or decimal => Unknown,
        nint number => Interval.Exactly(number),
        char unit => Interval.Exactly(unit),
        Delegate function => new Function(function.Method, Of(function.Target)),
        IConvertible number and not (string or DateTime) when value is ValueType => Interval.Exactly(number.ToDouble(null)),
        _ => new Instance(value),
    };

    public Fact Read(FieldInfo field) => this switch
    {
        Assigned own => own.Field == field ? own.Value : own.Rest.Read(field),
        Instance own when field.DeclaringType!.IsInstanceOfType(own.Value) => Of(field.GetValue(own.Value)),
        _ => Unknown,
    };

    public Fact With(FieldInfo field, Fact value) => this is not Assigned own ? new Assigned(this, field, value)
        : own.Field == field ? own with { Value = value } : own with { Rest = own.Rest.With(field, value) };

    /// <summary>What holds for both. Around a loop it <paramref name="widens"/> an end that has moved, so that the search ends.</summary>
    public Fact Join(Fact other, bool widens) => (this, other) switch
    {
        _ when Equals(other) => this,
        (Interval a, Interval b) => a.Hull(b, widens),
        (Assigned a, _) => new Assigned(a.Rest.Join(other.Without(a.Field), widens), a.Field, a.Value.Join(other.Read(a.Field), widens)),
        _ => Unknown,
    };

    Fact Without(FieldInfo field) => this is not Assigned own ? this : own.Field == field ? own.Rest : own with { Rest = own.Rest.Without(field) };
}
