using Hybridizer.Runtime.CUDAImports.Host;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports;

public static partial class cuda
{
    /// <summary>The flag for a stream that does not wait for the default stream.</summary>
    public const uint cudaStreamNonBlocking = 1;

    public static cudaError_t StreamCreate(out cudaStream_t stream) => StreamCreateWithPriority(out stream, 0, 0);

    public static cudaError_t StreamCreateWithFlags(out cudaStream_t pStream, uint flags) =>
        StreamCreateWithPriority(out pStream, flags, 0);

    public static cudaError_t StreamCreateWithPriority(out cudaStream_t pStream, uint flags, int priority)
    {
        IntPtr handle = 0;
        cudaError_t error = Enter() ? Note(cuStreamCreateWithPriority(out handle, flags, priority)) : lastError;
        pStream = new cudaStream_t(handle);
        return error;
    }

    public static cudaError_t StreamDestroy(cudaStream_t stream) =>
        Enter() ? Note(cuStreamDestroy_v2(stream)) : lastError;

    public static cudaError_t StreamQuery(cudaStream_t stream) => Enter() ? Note(cuStreamQuery(stream)) : lastError;

    /// <summary>Waits for a stream, and throws the exception of a queued kernel that faulted.</summary>
    public static cudaError_t StreamSynchronize(cudaStream_t stream) =>
        Enter() ? Waited(cuStreamSynchronize(stream)) : lastError;

    public static cudaError_t StreamWaitEvent(cudaStream_t stream, cudaEvent_t evt, uint flags = 0) =>
        Enter() ? Note(cuStreamWaitEvent(stream, evt.Handle, flags)) : lastError;

    public static cudaError_t StreamGetFlags(cudaStream_t hStream, out uint flags)
    {
        flags = 0;
        return Enter() ? Note(cuStreamGetFlags(hStream, out flags)) : lastError;
    }

    public static cudaError_t StreamGetPriority(cudaStream_t hStream, out int priority)
    {
        priority = 0;
        return Enter() ? Note(cuStreamGetPriority(hStream, out priority)) : lastError;
    }

    public static cudaError_t DeviceGetStreamPriorityRange(out int leastPriority, out int greatestPriority)
    {
        (leastPriority, greatestPriority) = (0, 0);
        return Enter() ? Note(cuCtxGetStreamPriorityRange(out leastPriority, out greatestPriority)) : lastError;
    }

    public static cudaError_t EventCreate(out cudaEvent_t evt) => EventCreateWithFlags(out evt, 0);

    public static cudaError_t EventCreateWithFlags(out cudaEvent_t evt, cudaEventFlags flags)
    {
        IntPtr handle = 0;
        cudaError_t error = Enter() ? Note(cuEventCreate(out handle, flags)) : lastError;
        evt = new cudaEvent_t(handle);
        return error;
    }

    public static cudaError_t EventDestroy(cudaEvent_t evt) =>
        Enter() ? Note(cuEventDestroy_v2(evt.Handle)) : lastError;

    public static cudaError_t EventRecord(cudaEvent_t evt, cudaStream_t stream = default) =>
        Enter() ? Note(cuEventRecord(evt.Handle, stream)) : lastError;

    public static cudaError_t EventQuery(cudaEvent_t evt) => Enter() ? Note(cuEventQuery(evt.Handle)) : lastError;

    /// <summary>Waits for an event, and throws the exception of a queued kernel that faulted.</summary>
    public static cudaError_t EventSynchronize(cudaEvent_t evt) =>
        Enter() ? Waited(cuEventSynchronize(evt.Handle)) : lastError;

    public static cudaError_t EventElapsedTime(out float ms, cudaEvent_t start, cudaEvent_t stop)
    {
        ms = 0;
        return Enter() ? Note(cuEventElapsedTime(out ms, start.Handle, stop.Handle)) : lastError;
    }

    /// <summary>Starts to record the work that is queued on a stream, instead of running it.</summary>
    public static cudaError_t StreamBeginCapture(
        cudaStream_t stream, cudaStreamCaptureMode mode = cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal)
    {
        if (!Enter() || Note(cuStreamBeginCapture_v2(stream, mode)) != 0) return lastError;
        Capture.Begin(stream, Gpu.Get(currentDevice));
        return 0;
    }

    public static cudaError_t StreamEndCapture(cudaStream_t stream, out cudaGraph_t graph)
    {
        graph = default;
        if (!Enter()) return lastError;
        cudaError_t error = Note(cuStreamEndCapture(stream, out IntPtr handle));
        if (error == 0) graph = new cudaGraph_t(handle);
        if (!Capture.IsCapturing(stream)) Capture.End(stream, graph.Handle);
        return error;
    }

    public static cudaError_t GraphInstantiate(out cudaGraphExec_t graphExec, cudaGraph_t graph, ulong flags = 0)
    {
        graphExec = default;
        if (!Enter() || Note(cuGraphInstantiateWithFlags(out IntPtr handle, graph.Handle, flags)) != 0)
            return lastError;
        graphExec = new cudaGraphExec_t(handle);
        Capture.Share(graph.Handle, handle);
        return 0;
    }

    /// <summary>Queues a graph. Its resident arrays are refreshed and marked as they are by a launch.</summary>
    public static cudaError_t GraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
    {
        if (!Enter()) return lastError;
        IntPtr handle = graphExec.Handle;
        return Note(Capture.Of(handle)?.Replay(handle, stream) ?? cuGraphLaunch(handle, stream));
    }

    public static cudaError_t GraphDestroy(cudaGraph_t graph)
    {
        if (!Enter()) return lastError;
        Capture.Release(graph.Handle);
        return Note(cuGraphDestroy(graph.Handle));
    }

    public static cudaError_t GraphExecDestroy(cudaGraphExec_t graphExec)
    {
        if (!Enter()) return lastError;
        Capture.Release(graphExec.Handle);
        return Note(cuGraphExecDestroy(graphExec.Handle));
    }
}
