using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The graphs of one plan. Making one costs several times what its launches do, so that is done only for a batch that
/// keeps coming. A batch whose arguments are new each time borrows a graph that has the same kernels.
/// </summary>
internal sealed class GraphCache
{
    const int LeastLaunches = 2, MostGraphs = 64, MostRemembered = 1024;
    /// <summary>
    /// The sighting at which a batch gets a graph of its own: if none has its kernels, and if one does. A node costs as
    /// much to make as two or three launches, or twenty updates.
    /// </summary>
    const int InsteadOfLaunches = 2, InsteadOfUpdates = 20;

    /// <summary>The one that was used last is last.</summary>
    readonly List<Graph> graphs = [];
    readonly Dictionary<int, int> sightings = [];

    /// <summary>Gives false, and queues nothing, if plain launches are the better way.</summary>
    [MethodImpl(Call.Hot)]
    public bool TryQueue(Batch batch, Gpu gpu, IntPtr stream, out cudaError_t error)
    {
        error = 0;
        if (batch.Count < LeastLaunches || !Monitor.TryEnter(graphs)) return false;
        try
        {
            if (Take(batch, gpu, stream) is not { } graph) return false;
            graphs.Add(graph);
            error = graph.Queue();
            return true;
        }
        finally
        {
            Monitor.Exit(graphs);
        }
    }

    [MethodImpl(Call.Hot)]
    Graph? Take(Batch batch, Gpu gpu, IntPtr stream)
    {
        Graph? similar = null;
        for (int i = graphs.Count - 1; i >= 0; i--)
        {
            Graph graph = graphs[i];
            if (graph.Gpu != gpu || graph.Stream != stream || !graph.Batch.HasSequenceOf(batch)) continue;
            similar = graph;
            if (!graph.Batch.Content.SequenceEqual(batch.Content)) continue;
            graphs.RemoveAt(i);
            return graph;
        }

        bool isWorthOne = similar == null
            ? IsSeen(batch.SequenceHash, InsteadOfLaunches)
            : graphs.Count < MostGraphs && IsSeen(batch.ContentHash(), InsteadOfUpdates);
        if (isWorthOne)
        {
            if (graphs.Count == MostGraphs) Remove(graphs[0]).Dispose();
            return Graph.TryMake(gpu, stream, batch);
        }
        if (similar == null || Remove(similar).TryUpdate(batch)) return similar;
        similar.Dispose();
        return null;
    }

    Graph Remove(Graph graph)
    {
        graphs.Remove(graph);
        return graph;
    }

    /// <summary>Counts a sighting, and starts again from the last of those asked for.</summary>
    bool IsSeen(int hash, int times)
    {
        if (sightings.Count == MostRemembered) sightings.Clear();
        return ++CollectionsMarshal.GetValueRefOrAddDefault(sightings, hash, out _) % times == 0;
    }
}
