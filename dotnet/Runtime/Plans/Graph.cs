using System.Runtime.CompilerServices;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A batch as a CUDA graph: a chain of nodes, which can be given the arguments of another such batch.
/// </summary>
internal sealed unsafe class Graph : IDisposable
{
    public readonly Gpu Gpu;
    /// <summary>The launches of one graph take turns, so each stream has its own.</summary>
    public readonly IntPtr Stream;
    /// <summary>What the nodes now do.</summary>
    public readonly Batch Batch = new();

    readonly IntPtr[] nodes;
    // Only the nodes of the template can name those of the executable graph, so both are kept.
    IntPtr template, executable;

    Graph(Gpu gpu, IntPtr stream, Batch batch)
    {
        (Gpu, Stream, nodes) = (gpu, stream, new IntPtr[batch.Count]);
        Batch.CopyFrom(batch);
    }

    /// <summary>Null if the driver refuses. Plain launches then either work or say what is wrong.</summary>
    public static Graph? TryMake(Gpu gpu, IntPtr stream, Batch batch)
    {
        using var mode = IgnoreCaptures();
        var graph = new Graph(gpu, stream, batch);
        cudaError_t error = cuGraphCreate(out graph.template, 0);
        for (int i = 0; i < batch.Count && error == 0; i++) error = graph.Add(i);
        if (error == 0 && cuGraphInstantiateWithFlags(out graph.executable, graph.template, 0) == 0) return graph;
        graph.Dispose();
        return null;
    }

    cudaError_t Add(int index)
    {
        IntPtr previous = index == 0 ? 0 : nodes[index - 1];
        nint dependences = index == 0 ? 0 : 1;
        if (Batch.CopyAt(index) is not { } copy)
            return cuGraphAddMemsetNode(
                out nodes[index], template, &previous, dependences, MemsetOf(Batch, index), Gpu.Context);
        void** parameters = stackalloc void*[copy.Parameters.Length + 1];
        bool startsEarly = Batch.LaunchAt(index)->StartsEarly
            && index > 0 && Batch.CopyAt(index - 1) != null && !Batch.LaunchAt(index - 1)->IsCooperative;
        cudaError_t error = cuGraphAddKernelNode(
            out nodes[index], template, &previous, startsEarly ? 0 : dependences, KernelOf(Batch, index, parameters));
        if (error != 0) return error;
        if (startsEarly) return cuGraphAddDependencies_v2(template, previous, nodes[index], Edge.Programmatic, 1);
        return Batch.LaunchAt(index)->IsCooperative
            ? cuGraphKernelNodeSetAttribute(nodes[index], AttributeName.Cooperative, new AttributeValue(1))
            : 0;
    }

    /// <summary>
    /// Takes on a batch with the same kernels. Launches that are queued already keep their arguments.
    /// </summary>
    [MethodImpl(Call.Hot)]
    public bool TryUpdate(Batch batch)
    {
        for (int i = 0; i < batch.Count; i++)
            if (!batch.RecordAt(i).SequenceEqual(Batch.RecordAt(i)) && Update(batch, i) != 0) return false;
        Batch.CopyFrom(batch);
        return true;
    }

    [MethodImpl(Call.Hot)]
    cudaError_t Update(Batch batch, int index)
    {
        if (batch.CopyAt(index) is not { } copy)
            return cuGraphExecMemsetNodeSetParams(executable, nodes[index], MemsetOf(batch, index), Gpu.Context);
        void** parameters = stackalloc void*[copy.Parameters.Length + 1];
        return cuGraphExecKernelNodeSetParams(executable, nodes[index], KernelOf(batch, index, parameters));
    }

    static MemsetNode MemsetOf(Batch batch, int index) =>
        new(batch.MemsetAt(index).Address, batch.MemsetAt(index).Bytes);

    static KernelNode KernelOf(Batch batch, int index, void** parameters)
    {
        batch.PointAt(parameters, index);
        KernelLaunch* launch = batch.LaunchAt(index);
        return new KernelNode(launch->Function, launch->Grid, launch->Block, launch->SharedBytes, parameters);
    }

    public cudaError_t Queue() => cuGraphLaunch(executable, Stream);

    /// <summary>A launch that is queued still runs.</summary>
    public void Dispose()
    {
        if (Gpu.IsLost) return;
        using var mode = IgnoreCaptures();
        if (executable != 0) cuGraphExecDestroy(executable);
        if (template != 0) cuGraphDestroy(template);
    }
}
