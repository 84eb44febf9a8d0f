using System.Reflection;
using static Hybridizer.Runtime.CUDAImports.cudaError_t;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// <see cref="HybRunner.Auto"/>'s choice between the GPU and the CPU. The CPU can be far slower, so a user who has a
/// GPU is told why it is not used.
/// </summary>
internal static unsafe class FlavorChoice
{
    const HybridizerFlavor OnGpu = HybridizerFlavor.CUDA, OnCpu = HybridizerFlavor.OMP;

    /// <summary>Null where kernels have to run as .NET code.</summary>
    public static string? ChooseSatellite(Assembly? caller)
    {
        if (SatelliteSearch.FromEnvironment() is { } chosen) return chosen;

        // A plug-in that has a satellite has no use for the application's.
        var (ownGpu, ownCpu) = (SatelliteSearch.OfPlugin(caller, OnGpu), SatelliteSearch.OfPlugin(caller, OnCpu));
        bool isPlugin = ownGpu != null || ownCpu != null;
        if (!isPlugin) (ownGpu, ownCpu) = (SatelliteSearch.Own(OnGpu), SatelliteSearch.Own(OnCpu));
        string? gpu = cuda.IsCudaAvailable() ? ownGpu ?? (ownCpu == null ? SatelliteSearch.Other(OnGpu) : null) : null;
        bool hasCpu = ownCpu != null || !isPlugin && SatelliteSearch.HasAny(OnCpu);
        SatelliteScope scope = SatelliteScope.Of(caller);
        // A satellite that is stale or broken is an error, which the fallback to .NET code must not hide.
        if (!hasCpu && (gpu ?? ownGpu) is { } unused) Validate(unused, scope);
        string? obstacle = gpu == null ? WhyNoCudaSatelliteRuns() : WhyItCannotRun(gpu, scope);
        if (gpu != null && obstacle == null) return gpu;

        if (!hasCpu && (gpu != null || !cuda.IsCudaAvailable()))
        {
            Notices.Tell(
                $"kernels run as ordinary .NET code, which is slower, because {obstacle ?? "there is no NVIDIA GPU."} There is no" +
                $" {SatelliteSearch.OwnName(OnCpu)} either: building that needs a C++ compiler. Call HybRunner.Managed() to choose this.");
            return null;
        }
        string cpu = ownCpu ?? SatelliteSearch.Other(OnCpu) ?? throw SatelliteSearch.NoneFound();
        if (obstacle != null) Notices.Tell($"kernels run on the CPU, because {obstacle}");
        return cpu;
    }

    static void Validate(string path, SatelliteScope scope)
    {
        try
        {
            scope.Load(path);
        }
        catch (DllNotFoundException error) when (!Driver.IsLoaded && error.Message.Contains("libcuda.so"))
        {
            // It is linked against the driver, which is all that is wrong.
        }
    }

    /// <summary>Null on a machine with no GPU, where the CPU is no surprise.</summary>
    static string? WhyNoCudaSatelliteRuns() => Driver.Status switch
    {
        cudaSuccess => $"there is no {SatelliteSearch.OwnName(OnGpu)}. Build the CUDA flavor too, or" +
            " call HybRunner.OMP() to choose the CPU.",
        cudaErrorNoDevice or cudaErrorStubLibrary => null,
        _ when !Driver.IsLoaded => null,
        var error => $"the NVIDIA driver does not start: {cuda.GetErrorString(error)} ({error}).",
    };

    /// <summary>Null if any GPU can run it, since the application may choose that one later.</summary>
    static string? WhyItCannotRun(string path, SatelliteScope scope)
    {
        Satellite satellite;
        try
        {
            satellite = scope.Load(path);
        }
        catch (DllNotFoundException error)
        {
            return $"'{path}' needs a library that cannot be loaded. {error.Message.ReplaceLineEndings(" ").Trim()}";
        }
        if (satellite.Code is PortableCode portable) return portable.Obstacle is var (_, reason) ? $"{reason}." : null;
        cudaError_t mismatch = Mismatch(satellite, cuda.CurrentDevice);
        if (mismatch == cudaSuccess) return null;
        for (int device = 0; device < Driver.DeviceCount; device++)
            if (device != cuda.CurrentDevice && Mismatch(satellite, device) == cudaSuccess) return null;
        return $"'{path}' cannot run on this GPU or driver: {cuda.GetErrorString(mismatch)} ({mismatch})." +
            CudaException.Advice(mismatch);
    }

    /// <summary>The error that every launch of a satellite would give on a GPU.</summary>
    static cudaError_t Mismatch(Satellite satellite, int device)
    {
        // A GPU that is busy now may be free later.
        if (Gpu.TryGet(device, out Gpu? gpu) != cudaSuccess) return cudaSuccess;
        using Gpu.Scope scope = gpu!.Enter();
        var error = (cudaError_t)QueryAnyExport(satellite);
        return error is cudaErrorNoKernelImageForDevice or cudaErrorInvalidDeviceFunction or cudaErrorInvalidKernelImage
            or cudaErrorInvalidPtx or cudaErrorUnsupportedPtxVersion or cudaErrorJitCompilerNotFound
            or cudaErrorJitCompilationDisabled or cudaErrorInsufficientDriver or cudaErrorCallRequiresNewerDriver
            ? error
            : cudaSuccess;
    }

    /// <summary>A query makes the driver load the satellite's code, and launches nothing.</summary>
    static int QueryAnyExport(Satellite satellite)
    {
        var launch = new Launch { Flags = Launch.Query };
        if (satellite.Manifest.Kernels is [var kernel, ..])
            fixed (byte* zeros = new byte[kernel.Size + 16])
                return Call(kernel.Symbol, &launch, (void*)Bytes.Align((long)zeros, 16));
        if (satellite.Manifest.Collectives is not [var collective, ..]) return 0;
        fixed (byte* zeros = new byte[collective.Types.Max(index => satellite.Manifest.Types[index].Size)])
        {
            // An older satellite's export answers for a few items without asking the driver.
            var arguments = new CollectiveCall.Arguments { Initial = zeros, Op = zeros, Count = 1 << 20, K = 1 << 19 };
            return Call(collective.Symbol, &launch, &arguments);
        }

        int Call(string symbol, Launch* query, void* arguments) =>
            ((delegate* unmanaged<Launch*, void*, int>)satellite.Export(symbol))(query, arguments);
    }
}
