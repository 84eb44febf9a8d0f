using System.Text.Json;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>A satellite's description of itself, member for member as docs/satellite.md has it.</summary>
internal sealed class Manifest(Json json)
{
    public const int NewestVersion = 2;

    public readonly string Flavor = json.Text("flavor") ?? "";
    public readonly AssemblyEntry[] Assemblies = json.List("assemblies", item => new AssemblyEntry(item));
    public readonly VersionEntry[] Dotnet = json.List("dotnet", item => new VersionEntry(item));
    public readonly TypeEntry[] Types = json.List("types", item => new TypeEntry(item));
    public readonly ClassEntry[] Classes = json.List("classes", item => new ClassEntry(item));
    public readonly BaseEntry[] Bases = json.List("bases", item => new BaseEntry(item));
    public readonly MemberEntry[] Methods = json.List("methods", item => new MemberEntry(item));
    public readonly MemberEntry[] Refused = json.List("refused", item => new MemberEntry(item));
    public readonly ClassEntry[] MadeClasses = json.List("madeClasses", item => new ClassEntry(item));
    public readonly MemberEntry[] MadeMethods = json.List("madeMethods", item => new MemberEntry(item));
    public readonly ConstantEntry[] Constants = json.List("constants", item => new ConstantEntry(item));
    public readonly SiteEntry[] Sites = json.List("sites", item => new SiteEntry(item));
    public readonly KernelEntry[] Kernels = json.List("kernels", item => new KernelEntry(item));
    public readonly RoutineEntry[] Routines = json.List("routines", item => new RoutineEntry(item));
    public readonly CollectiveEntry[] Collectives = json.List("collectives", item => new CollectiveEntry(item));
    public readonly DispatchEntry Dispatch = new(json);
    bool? faultsReadMemory;

    /// <summary>Whether the exception of some fault may lead into the memory of its call.</summary>
    public bool FaultsReadMemory => faultsReadMemory ??= Array.Exists(Sites, site => site.Fields.Length > 0);
}

internal sealed class AssemblyEntry(Json json)
{
    public readonly string Name = json.Text("name")!;
    public readonly Guid Mvid = Guid.Parse(json.Text("mvid")!);
    /// <summary>The tokens of the methods that were compiled, or null if the manifest does not say.</summary>
    public readonly int[]? Compiled =
        json.Flag("editable") ? json.List("compiled", item => item.Value.GetInt32()) : null;
}

/// <summary>Something in the kernels that gives the results of some major versions of .NET only.</summary>
internal sealed class VersionEntry(Json json)
{
    public readonly string What = json.Text("what") ?? "";
    public readonly int From = json.Int("from"), To = json.Member("to") == null ? int.MaxValue : json.Int("to");
}

/// <summary>No type in a manifest is <c>Opaque</c>: that is the layout of a field which is unread or cannot cross.</summary>
internal enum TypeKind { Primitive, Pointer, Struct, Array, Resident, Object, Delegate, Opaque }

internal sealed class TypeEntry(Json json)
{
    public readonly TypeKind Kind = Enum.Parse<TypeKind>(json.Text("kind")!, ignoreCase: true);
    public readonly string Name = json.Text("name") ?? "";
    public readonly int Size = json.Int("size"), Align = Math.Max(1, json.Int("align"));
    public readonly int Element = json.Int("element"), Rank = Math.Max(1, json.Int("rank"));
    public readonly bool IsCovariant = json.Flag("covariant");
    public readonly FieldEntry[] Fields = json.List("fields", item => new FieldEntry(item));
}

internal sealed class FieldEntry(Json json)
{
    public readonly string Name = json.Text("name") ?? "", Owner = json.Text("owner") ?? "";
    public readonly int Id = json.Int("id"), Type = json.Int("type"), Offset = json.Int("offset");
    public readonly int Count = Math.Max(1, json.Int("count"));
    public readonly bool HasId = json.Member("id") != null, Follows = json.Flag("follows");
    public readonly bool IsUnread = json.Flag("unread"), IsOpaque = json.Flag("opaque");
}

/// <summary>The fields of a class. The compiler knows this class by name, as the sign that we read <c>bases</c>.</summary>
internal class BaseEntry(Json json)
{
    readonly FieldEntry[] fields = json.List("fields", item => new FieldEntry(item));
    readonly int? baseIndex = json.Member("base")?.Value.GetInt32();

    /// <summary>Inherited ones too.</summary>
    public IEnumerable<FieldEntry> Fields(Manifest manifest)
    {
        for (BaseEntry? level = this; level != null; level = level.baseIndex is { } index ? manifest.Bases[index] : null)
            foreach (FieldEntry field in level.fields) yield return field;
    }
}

internal sealed class ClassEntry(Json json) : BaseEntry(json)
{
    public readonly long Id = json.Long("id");
    public readonly string Name = json.Text("name")!;
    public readonly int Size = json.Int("size"), Align = json.Int("align");
    public readonly bool IsString = json.Flag("string");
    public readonly FieldEntry? Boxed = json.Member("boxed") is { } boxed ? new FieldEntry(boxed) : null;
}

/// <summary>A method, or a class if it has no token.</summary>
internal class MemberEntry(Json json)
{
    public readonly long Id = json.Long("id");
    public readonly string Owner = json.Text("owner")!;
    public readonly int Token = json.Int("token");
    public readonly string[] TypeArguments = json.List("typeArguments", item => item.Value.GetString()!);
    public readonly string[] Signature = json.List("signature", item => item.Value.GetString()!);
    public readonly string? Member = json.Text("member");
    public readonly int Overload = json.Int("overload");
    public readonly string? Reason = json.Text("reason");
    public readonly bool IsVirtual = json.Flag("virtual");

    public bool IsClass => Token == 0;
}

internal sealed class ConstantEntry(Json json)
{
    public readonly long Size = json.Long("size");
    public readonly string? Owner = json.Text("owner");
    public readonly string Member = json.Text("member") ?? "";
}

internal sealed class SiteEntry(Json json)
{
    public readonly string? Exception = json.Text("exception"), Parameter = json.Text("parameter");
    public readonly string? Format = json.Text("format"), File = json.Text("file"), Method = json.Text("method");
    public readonly int Line = json.Int("line");
    public readonly bool EndsLine = json.Flag("endsLine"), IsForListeners = json.Flag("toListeners");
    public readonly bool IsObject = json.Flag("object");
    public readonly int[] Arguments = json.List("arguments", item => item.Value.GetInt32());
    public readonly SiteField[] Fields = json.List("fields", item => new SiteField(item));
}

/// <summary>A field of a site's exception.</summary>
internal sealed class SiteField(Json json)
{
    public readonly string Owner = json.Text("owner")!, Name = json.Text("name")!;
    public readonly string? Constant = json.Text("constant");
    public readonly int? Argument = json.Index("argument");
    public readonly int Offset = json.Int("offset");
}

internal sealed class KernelEntry(Json json) : MemberEntry(json)
{
    public readonly string Name = json.Text("name")!, Symbol = json.Text("symbol")!;
    public readonly CallKind Call = Enum.Parse<CallKind>(json.Text("call") ?? "wrap", ignoreCase: true);
    public readonly int Size = json.Int("size"), Line = json.Int("line"), VectorBits = json.Int("vectorBits");
    public readonly int? BlockAddress = json.Member("blockAddress")?.Value.GetInt32();
    public readonly string? OpenGridNotice = json.Text("openGridNotice")?.TrimEnd();
    public ArgumentEntry[] Arguments { get; private set; } = json.List("arguments", item => new ArgumentEntry(item));
    public (int Id, bool Assigns, bool Writes)[] Fields { get; private set; } =
        json.List("fields", item => (item.Int("id"), item.Flag("assigns"), item.Flag("writes")));
    public readonly bool Faults = json.Flag("faults"), NeedsLog = json.Flag("prints");
    public bool Prints { get; private set; } = json.Flag("prints");
    public readonly bool Allocates = json.Flag("allocates"), Forks = json.Flag("forks");
    public readonly bool SyncsGrid = json.Flag("syncsGrid");
    public readonly bool MergesParts = json.Flag("mergesParts");
    public NeedsEntry? Needs { get; private set; } = json.Member("needs") is { } needs ? new NeedsEntry(needs) : null;
    public readonly StepEntry? Launch = json.Member("launch") is { } step ? new StepEntry(step) : null;
    public readonly PlanEntry? Plan = json.Member("plan") is { } plan ? new PlanEntry(plan) : null;
    public readonly (int Argument, int Routine)[] Overwrites =
        json.List("overwrites", item => (item.Int("argument"), item.Int("routine")));
    public ThreadRule Threads { get; private set; }

    /// <summary>The entry for launches whose needs are known.</summary>
    public KernelEntry Narrowed(HashSet<int> unusedFields, HashSet<int> unusedArguments, ThreadRule threads, bool prints)
    {
        var copy = (KernelEntry)MemberwiseClone();
        copy.Fields = Array.FindAll(Fields, field => !unusedFields.Contains(field.Id));
        copy.Arguments = [.. Arguments.Select((argument, i) => unusedArguments.Contains(i) ? argument.Unused() : argument)];
        (copy.Needs, copy.Threads, copy.Prints) = (null, threads, Prints && prints);
        return copy;
    }
}

internal enum ArgumentSource { This, Parameter, Static, Captured, From, To, Result }

/// <summary>The runner's method that a kernel is for.</summary>
internal enum CallKind { Wrap, Run, For, Launch }

internal sealed class ArgumentEntry(Json json)
{
    public readonly ArgumentSource Source = Enum.Parse<ArgumentSource>(json.Text("source")!, ignoreCase: true);
    public readonly string Name = json.Text("name") ?? "", Owner = json.Text("owner") ?? "";
    /// <summary>For a captured variable, the fields that lead to it from the delegate's target.</summary>
    public readonly string[] Path = json.List("path", item => item.Value.GetString()!);
    public readonly int Type = json.Int("type"), Offset = json.Int("offset");
    /// <summary>For the start of a <c>For</c>: the only value that the kernel is compiled for, if any.</summary>
    public readonly int? Constant = json.Index("constant");
    public readonly bool ByRef = json.Flag("byRef"), Reads = json.Flag("reads");
    public bool Writes { get; private set; } = json.Flag("writes");
    public readonly bool In = json.Flag("in"), Out = json.Flag("out");
    public readonly bool Follows = json.Flag("follows"), Spans = json.Flag("spans");

    public bool IsUsed { get; private set; } = true;

    public ArgumentEntry Unused()
    {
        var copy = (ArgumentEntry)MemberwiseClone();
        copy.Writes = copy.IsUsed = false;
        return copy;
    }
}

/// <summary>
/// A JSON object whose missing members read as empty. The serializer would add much to start-up time.
/// </summary>
internal readonly record struct Json(JsonElement Value)
{
    public Json? Member(string name) =>
        Value.TryGetProperty(name, out JsonElement member) && member.ValueKind != JsonValueKind.Null
            ? new Json(member)
            : null;

    public string? Text(string name) => Member(name)?.Value.GetString();

    public int Int(string name) => Member(name)?.Value.GetInt32() ?? 0;

    public int? Index(string name) => Member(name)?.Value.GetInt32();

    public long Long(string name) => Member(name)?.Value.GetInt64() ?? 0;

    public bool Flag(string name) => Member(name)?.Value.GetBoolean() ?? false;

    public T[] List<T>(string name, Func<Json, T> read)
    {
        if (Member(name) is not { Value: var list }) return [];
        var items = new T[list.GetArrayLength()];
        int count = 0;
        foreach (JsonElement item in list.EnumerateArray()) items[count++] = read(new Json(item));
        return items;
    }
}
