namespace Bench;

/// <summary>The baselines that a nest has besides the plain one. Each has the nest's name, up to any colon, and then its own.</summary>
[Flags]
enum Twins
{
    None = 0,
    Tuned = 1,
    AnyOrder = 2,
    Library = 4,
    /// <summary>The plain twin's launches as a CUDA graph. It takes the library's column.</summary>
    Graph = 8,
}

/// <summary>Another entry point that computes the same from the same arguments.</summary>
sealed record Spelling(string Name, Action<dynamic, dynamic[]> Call)
{
    /// <summary>With <see cref="Timing.KernelDuration"/>, it gets ordinary arrays, to put in objects.</summary>
    public Timing Timing { get; init; }
}

/// <summary>One call of an entry point that is checked against the same method on .NET.</summary>
/// <param name="Result">The argument that is checked.</param>
/// <param name="Call">Calls the entry point on a wrapper.</param>
/// <param name="Arguments">The entry point's arguments, then any sizes that only the baselines need.</param>
sealed record Nest(string Name, Kind Kind, int Result, Action<dynamic, dynamic[]> Call, Func<Setting, object[]> Arguments)
{
    public Timing Timing { get; init; }

    /// <summary>It calls Exp, Log or the like, whose last bit may differ from .NET's.</summary>
    public bool IsTranscendental { get; init; }

    public Twins Twins { get; init; } = Twins.Tuned;

    public Spelling[] Spellings { get; init; } = [];

    /// <summary>It is also measured with odd sizes.</summary>
    public bool HasOdd { get; init; }

    /// <summary>From the arguments, the integers whose product is the number of steps. The default is the result's length.</summary>
    public Func<object[], object[]>? Sizes { get; init; }

    public Suite Suite => Kind == Kind.Program ? Suite.Programs : Suite.Nests;

    /// <summary>Some tuned kernels need round sizes, so only the plain one remains.</summary>
    public Nest WithOddSizes() => this with
    {
        Name = $"{Name}:odd",
        Kind = Kind.Odd,
        Arguments = setting => Arguments(setting with { IsOdd = true }),
        Twins = Twins.None,
        Spellings = [],
    };
}
