namespace Hybridizer.Runtime.CUDAImports.Host;

// The part of the manifest that says what a launch needs only for some arguments. See docs/satellite.md.

/// <summary>The satellite's virtual and delegate calls, as far as they decide what a launch needs.</summary>
internal sealed class DispatchEntry(Json json)
{
    /// <summary>For each tag, the id of its class or method, or 0 if the host cannot pass it.</summary>
    public readonly long[] Tags = json.List("tags", item => item.Long("id"));
    public readonly (int Tag, int Target)[][] Dispatchers =
        json.List("dispatchers", item => item.List("arms", arm => (arm.Int("tag"), arm.Int("target"))));
    public readonly CodeEntry[] Targets = json.List("targets", item => new CodeEntry(item));
}

/// <summary>What a kernel or a target of a dispatcher does, with all that it calls directly.</summary>
internal class CodeEntry(Json json)
{
    public readonly int[] Makes = Numbers(json, "makes"), Dispatchers = Numbers(json, "dispatchers");
    public readonly int[] Data = Numbers(json, "data");
    public readonly (string Class, bool IsChecked)[] Initializes =
        json.List("initializes", item => (item.Text("class")!, item.Flag("checked")));
    public readonly bool ReadsThreadIndex = json.Flag("readsThreadIndex"), Loops = json.Flag("loops");
    public readonly bool Prints = json.Flag("prints");

    static int[] Numbers(Json json, string name) => json.List(name, item => item.Value.GetInt32());
}

internal sealed class NeedsEntry(Json json) : CodeEntry(json)
{
    /// <summary>Whether the kernel has .NET's meaning under any geometry.</summary>
    public readonly bool RunsOnce = json.Flag("once");
    public readonly (int Argument, int Data)[] Statics =
        json.List("statics", item => (item.Int("argument"), item.Int("data")));
    public readonly (int Id, int Data)[] Fields = json.List("fields", item => (item.Int("id"), item.Int("data")));
    public readonly (string Class, string Reason)[] Hazards =
        json.List("hazards", item => (item.Text("class")!, item.Text("reason")!));
}
