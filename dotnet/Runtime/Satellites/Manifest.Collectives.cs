namespace Hybridizer.Runtime.CUDAImports.Host;

internal sealed class CollectiveEntry(Json json)
{
    public readonly string Name = json.Text("name")!, Symbol = json.Text("symbol")!;
    public readonly int[] Types = json.List("types", item => item.Value.GetInt32());
    /// <summary>The first that fits is taken. With none, only the export can run the collective.</summary>
    public readonly FormEntry[] Forms = json.List("forms", item => new FormEntry(item));
}

/// <summary>One way to run a collective on a GPU.</summary>
internal sealed class FormEntry(Json json)
{
    public readonly BufferEntry[] Buffers = json.List("buffers", item => new BufferEntry(item));
    public readonly CollectiveStepEntry[] Steps = json.List("steps", item => new CollectiveStepEntry(item));

    readonly int mostItems = json.Index("mostItems") ?? int.MaxValue, mostK = json.Index("mostK") ?? int.MaxValue;
    readonly long leastItemsPerK = json.Int("leastItemsPerK");

    public bool Fits(int count, int k) => count <= mostItems && k <= mostK && count >= leastItemsPerK * k;
}

/// <summary>The items or a top-k's results, in tiles.</summary>
internal readonly struct TilesEntry(Json json)
{
    readonly bool isOfK = json.Text("of") == "k";
    readonly int tile = json.Int("tile"), most = json.Index("most") ?? int.MaxValue;

    public int Length(int count, int k) => isOfK ? k : count;

    public int Count(int count, int k) => Math.Clamp((Length(count, k) - 1) / tile + 1, 1, most);
}

internal sealed class BufferEntry(Json json)
{
    readonly long bytes = json.Int("bytes"), bytesPerTile = json.Int("bytesPerTile");
    readonly TilesEntry tiles = new(json);

    public long Size(int count, int k) => Bytes.Align(bytes + bytesPerTile * tiles.Count(count, k), 256);
}

internal sealed class CollectiveStepEntry(Json json)
{
    public readonly int Function = json.Int("function"), Pass = json.Int("pass");
    public readonly int Threads = json.Int("threads"), SharedBytes = json.Int("sharedBytes");
    public readonly TilesEntry Blocks = new(json);
    /// <summary>Positions in a list of null, the collective's four arrays, and the form's buffers.</summary>
    public readonly int[] Arrays = json.List("arrays", item => item.Value.GetInt32());
    public readonly bool IsLimitedToK = json.Text("limit") == "k";
}
