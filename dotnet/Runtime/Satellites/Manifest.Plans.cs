namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>A function that runs on the host, as text for <see cref="Routine"/>.</summary>
internal sealed class RoutineEntry(Json json)
{
    public readonly int Frame = json.Int("frame");
    public readonly string Code = json.Text("code")!;
}

/// <summary>An entry point as several launches.</summary>
internal sealed class PlanEntry(Json json)
{
    public readonly int Routine = json.Int("routine");
    public readonly HostFieldEntry[] Fields = json.List("fields", item => new HostFieldEntry(item));
    public readonly StepEntry[] Steps = json.List("steps", item => new StepEntry(item));
    public readonly bool NeedsOneThread = json.Flag("needsOneThread"), Waits = json.Flag("waits");
}

/// <summary>A kernel, and the faster copies that can run in its place.</summary>
internal sealed class StepEntry(Json json)
{
    public readonly int Size = json.Int("size");
    public readonly int[] Parameters = json.List("parameters", item => item.Value.GetInt32());
    public readonly HostFieldEntry[] Fields = json.List("fields", item => new HostFieldEntry(item));
    public readonly CoverEntry? Cover = json.Member("cover") is { } cover ? new CoverEntry(cover) : null;
    /// <summary>The last is the general kernel, which has no conditions.</summary>
    public readonly CopyEntry[] Copies = json.List("copies", item => new CopyEntry(item));
}

/// <summary>The routines that size a default grid.</summary>
internal sealed class CoverEntry(Json json)
{
    public readonly int?[] Axes = [json.Index("x"), json.Index("y"), json.Index("z")];
    public readonly HostFieldEntry[] Fields = json.List("fields", item => new HostFieldEntry(item));
}

/// <summary>A value that the host reads in its copy of an object, or of a jagged array.</summary>
internal sealed class HostFieldEntry(Json json)
{
    public readonly int Holder = json.Int("holder"), Offset = json.Int("offset");
    public readonly int To = json.Int("to"), Size = json.Int("size");
    public readonly bool IsFirstRow = json.Flag("firstRow");
}

internal enum GeometryKind { Threads, Any, Loop, Fork }

/// <summary>With the values that kernels find in <see cref="Services.Traits"/>.</summary>
[Flags]
internal enum Traits : uint
{
    Syncs = 1, SyncsGrid = 2, Recurses = 4, Allocates = 8, Prints = 16, UnsizedShared = 32, TwoDimensional = 64,
    Stops = 128, MergesParts = 256,
}

internal sealed class CopyEntry(Json json)
{
    public readonly int Function = json.Int("function");
    public readonly GeometryKind Geometry = Enum.Parse<GeometryKind>(json.Text("geometry")!, ignoreCase: true);
    public readonly Traits Traits = TraitsOf(json);
    public readonly bool TakesServices = json.Flag("services"), TakesFields = json.Flag("fields");
    /// <summary>The flags that the launch must have.</summary>
    public readonly uint Flags =
        (json.Flag("unsharedRows") ? Launch.UnsharedRows : 0) | (json.Flag("evenRows") ? Launch.EvenRows : 0);
    public readonly bool NeedsGeometry = json.Flag("needsGeometry");
    public readonly int? Guard = json.Index("guard"), Iterations = json.Index("iterations");
    public readonly int? SharedBytes = json.Index("sharedBytes");
    public readonly int MaxThreads = json.Int("maxThreads"), StackMargin = json.Int("stackMargin");
    public readonly int MergedRows = Math.Max(1, json.Int("mergedRows"));

    static Traits TraitsOf(Json json)
    {
        Traits traits = 0;
        foreach (string name in json.List("traits", item => item.Value.GetString()!))
            traits |= Enum.Parse<Traits>(name.Replace("_", ""), ignoreCase: true);
        return traits;
    }
}
