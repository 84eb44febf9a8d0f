using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Turns one call's arguments into what the kernel reads, and its results back. <see cref="Send"/> and
/// <see cref="Claim"/> change nothing outside it, so they can be repeated until the call has its <see cref="Turn"/>.
/// <see cref="Load"/> then moves the bulk of the data, and <see cref="Receive"/> follows the launch.
/// </summary>
internal sealed unsafe partial class Marshaller
{
    public readonly Pack Pack = new();
    readonly NodeTable nodes = new();

    CompiledKernel kernel = null!;
    Gpu? gpu;
    bool hasBegun, onStream;
    Capture? capture;

    // What is being converted, for messages. See Node.Parent.
    int parent;
    string field = "";

    /// <summary>Whether the call has to wait for the kernel, to copy something back.</summary>
    public bool HasResults { get; private set; }

    /// <summary>
    /// Whether an array that another holds may also be reached in some other way. If none is, a kernel can take the
    /// different rows of its jagged arrays for different memory.
    /// </summary>
    public bool MayShareRows { get; private set; }
    /// <summary>Whether the kernel may write, through a <c>ref</c>, a field that it also names.</summary>
    public bool RefersToField { get; private set; }

    /// <summary>Whether a jagged array may have a null row, or rows of different lengths.</summary>
    public bool MayHaveUnevenRows { get; private set; }

    [MethodImpl(Call.Inline)]
    public void Begin(CompiledKernel target, Gpu? device, bool stream, Capture? recording)
    {
        (kernel, gpu, onStream, capture, hasBegun) = (target, device, stream, recording, true);
        Pack.IsCaptured = recording != null;
    }

    /// <summary>Forgets what was sent.</summary>
    [MethodImpl(Call.Hot)]
    public void Reset()
    {
        if (nodes.IsInBulk) ForgetWalk();
        nodes.Reset();
        if (unwritten.Count > 0) unwritten.Clear();
        comparedBytes = 0;
        ForgetResidents();
        references.Clear();
        resultOnHost = null;
        Tokens.Clear();
        ForgetResults();
        Pack.Reset();
        HasResults = RefersToField = MayShareRows = MayHaveUnevenRows = false;
        hasReferenceResults = hasArraysOfAddresses = hasHiddenAddresses = false;
    }

    /// <summary>Follows the end of the call's turn.</summary>
    [MethodImpl(Call.Inline)]
    public void End()
    {
        if (hasBegun)
        {
            nodes.Groups.AreClaimed = false;
            Reset();
        }
        else if (Pack.Blocks.Count > 0) Pack.Reset();
        (kernel, capture, hasBegun) = (null!, null, false);
    }

    /// <summary>Lists the host data that <see cref="Send"/> has found.</summary>
    [MethodImpl(Call.Hot)]
    public void Claim(Claims claims, byte** values)
    {
        foreach (ref Node node in nodes.All)
        {
            if (node.Kind == NodeKind.Resident)
            {
                var resident = Unsafe.As<ResidentArray>(node.Value);
                claims.Add(resident, (node.Access & Access.Writes) != 0 || resident.MustMoveTo(GpuFor(node)));
            }
            else if (node.Class is not { } layout)
            {
                long extent = Unsafe.As<Array>(node.Value).LongLength * node.Element!.ManagedSize;
                if (extent > 0) claims.Add(node.Value, extent, Parts.Whole(MayChange(node)));
            }
            else if (layout.Members.Length > 0)
            {
                Parts parts = IsCopiedBack(node) ? layout.Parts : layout.Parts with { Written = 0 };
                claims.Add(node.Value, layout.ManagedEnd, parts);
            }
        }
        if (nodes.Groups.Count > 0) nodes.Groups.Claim(claims);
        Argument[] arguments = kernel.Arguments;
        for (int i = 0; i < arguments.Length; i++)
            if (arguments[i].Entry.ByRef || arguments[i].Static != null)
                claims.AddVariable(values[i], arguments[i].Layout.ManagedSize, arguments[i].WritesBack);
    }

    /// <summary>Copies the plain arrays and refreshes the resident ones, now that each one's access is known.</summary>
    [MethodImpl(Call.Hot)]
    public void Load(byte* block)
    {
        bool hasLargeArrays = false;
        if (nodes.Groups.Count > 0) LoadGroups();
        foreach (ref Node node in nodes.All)
        {
            if (node.Kind == NodeKind.Resident) LoadResident(ref node);
            else if (node.Kind == NodeKind.LargeArray) hasLargeArrays = true;
            else if (node.Kind == NodeKind.PackedArray && node.Element!.IsPlain)
                Bytes.Copy(ref *node.Place.Image, ref Bytes.OfArray(Unsafe.As<Array>(node.Value)), node.Bytes);

            if (!IsCopiedBack(node)) continue;
            Pack.MarkForDownload(node.Place, node.Bytes);
            HasResults = true;
            hasReferenceResults |= node.Class?.AssignsReferences ?? node.Element?.HoldsReferences ?? false;
        }
        FillResidentSlots();
        if (hasLargeArrays) UploadLargeArrays(block);
    }

    ArgumentException CannotSend(string reason)
    {
        var (argument, path) = CurrentPath();
        return new ArgumentException($"Cannot pass '{path}' to {kernel.Name}: {reason}.", argument.Label);
    }

    /// <summary>The way from an argument to what is being converted, such as <c>scene.Lights[].Falloff</c>.</summary>
    (Argument, string) CurrentPath()
    {
        const int maxSteps = 12;
        var steps = new List<string>();
        var (at, name) = (parent, field);
        while (true)
        {
            string step = (at >= 0 && nodes[at].Kind != NodeKind.Object ? "[]" : "") + (name == "" ? "" : "." + name);
            if (steps.Count <= maxSteps) steps.Insert(0, steps.Count < maxSteps ? step : "..");
            if (at < 0) return (kernel.Arguments[~at], kernel.Arguments[~at].Label + string.Concat(steps));
            (at, name) = (nodes[at].Parent, nodes[at].Field);
        }
    }
}
