namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A copy or a fill by <see cref="cuda"/>. If it goes into the device copy of a resident array, the array is kept in
/// step as it is for a launch.
/// </summary>
internal readonly struct PointerWrite : IDisposable
{
    readonly ResidentArray? resident;
    readonly Turn? turn;
    readonly IntPtr stream;

    public PointerWrite(IntPtr to, IntPtr stream)
    {
        if (ResidentMemory.Find(to) is not { Gpu: not null } at) return;
        (resident, turn, this.stream) = (at.Array, Turn.For(at.Array, writes: true), stream);
    }

    /// <summary>Uploads what the host has written, and makes the device copy the newer one.</summary>
    public cudaError_t Prepare()
    {
        if (resident?.Home is not { } gpu) return 0;
        Capture? capture = stream == 0 ? null : Capture.On(stream);
        try
        {
            IntPtr address = resident.UseDevice(gpu, onStream: true, upload: capture == null);
            if (capture != null) capture.Use(resident, address, writes: true);
            // The caller orders its own streams, and a download waits for all of them once the address is given out.
            else resident.NoteLaunch(writes: true, waited: true);
            return 0;
        }
        catch (CudaException error)
        {
            return error.Error;
        }
    }

    public void Dispose() => turn?.Dispose();
}
