using System.Text;
using static Hybridizer.Runtime.CUDAImports.cudaError_t;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Cubins and PTX, of which each GPU loads what suits it. There is no host code.</summary>
internal sealed unsafe class PortableCode : SatelliteCode
{
    /// <summary>The code for one architecture, which is named as in <c>sm_90a</c>.</summary>
    sealed record Image(string Name, int Capability, bool IsPtx, byte[] Bytes)
    {
        public bool RunsOn(int gpu) => Name.EndsWith('a') ? gpu == Capability : gpu >= Capability && (IsPtx || gpu / 10 == Capability / 10);
    }

    sealed record Module(Gpu Gpu, IntPtr Handle, List<string> Functions, List<string> Constants);

    readonly string path;
    readonly Dictionary<string, byte[]> resources;
    readonly List<Image> images = [];
    readonly List<Module> modules = [];

    PortableCode(string path, Dictionary<string, byte[]> resources)
    {
        (this.path, this.resources) = (path, resources);
        foreach (var (resource, bytes) in resources)
            if (resource.Split('.') is [['s', 'm', '_', .. var number] name, ("cubin" or "ptx") and var kind]
                && int.TryParse(number.TrimEnd('a', 'f'), out int capability))
                images.Add(new Image(name, capability, kind == "ptx", bytes));
    }

    /// <summary>Null for a native library.</summary>
    public static PortableCode? TryOpen(string path) =>
        PortableFile.Resources(path) is { } resources ? new PortableCode(path, resources) : null;

    public override string? Manifest => Text("manifest.json");

    /// <summary>Throws, with the reason, unless some GPU here can run it.</summary>
    public void RequireGpu()
    {
        if (Obstacle is var (error, reason)) throw new CudaException(error, $"{reason}.");
    }

    /// <summary>Null if any GPU here can run it, since the application may choose that one later.</summary>
    public (cudaError_t Error, string Reason)? Obstacle
    {
        get
        {
            for (int device = 0; device < DeviceCount; device++)
                if (ObstacleOn(device) == null) return null;
            return ObstacleOn(cuda.CurrentDevice);
        }
    }

    public override cudaError_t FindFunction(int number, Gpu gpu, out IntPtr function)
    {
        function = 0;
        cudaError_t error = TryLoad(gpu, out Module? module);
        return module == null ? error : cuModuleGetFunction(out function, module.Handle, module.Functions[number]);
    }

    public override cudaError_t FindConstant(int number, Gpu? gpu, out IntPtr address)
    {
        address = 0;
        using var mode = IgnoreCaptures();
        cudaError_t error = TryLoad(gpu!, out Module? module);
        return module == null ? error : cuModuleGetGlobal_v2(out address, out _, module.Handle, module.Constants[number]);
    }

    public override void Unload()
    {
        lock (modules)
        {
            foreach (Module module in modules.Where(module => !module.Gpu.IsLost))
                using (module.Gpu.Enter()) cuModuleUnload(module.Handle);
            modules.Clear();
        }
    }

    cudaError_t TryLoad(Gpu gpu, out Module? module)
    {
        lock (modules)
        {
            // A reset makes another Gpu with the same number.
            if ((module = modules.Find(loaded => loaded.Gpu == gpu)) != null) return 0;
            if (ObstacleOn(gpu.Ordinal) is var (obstacle, _)) return obstacle;
            Image image = BestFor(CapabilityOf(gpu.Ordinal))!;
            IntPtr handle;
            fixed (byte* bytes = image.Bytes)
                if (cuModuleLoadData(out handle, bytes) is not 0 and var error) return error;

            modules.Add(module = new Module(gpu, handle, [], []));
            foreach (string line in (Text($"{image.Name}.symbols") ?? "").Split('\n'))
                if (line.Split(' ') is [var kind, var name]) (kind == "function" ? module.Functions : module.Constants).Add(name);
            return 0;
        }
    }

    /// <summary>The nearest cubin, or else the nearest PTX, which the driver has to compile first.</summary>
    Image? BestFor(int capability)
    {
        Image? best = null;
        foreach (Image image in images)
            if (image.RunsOn(capability) && (best == null || (best.IsPtx == image.IsPtx ? image.Capability > best.Capability : best.IsPtx)))
                best = image;
        return best;
    }

    (cudaError_t Error, string Reason)? ObstacleOn(int device)
    {
        int capability = CapabilityOf(device);
        if (BestFor(capability) is not { } image) return (cudaErrorNoKernelImageForDevice, WhyNoCodeFor(capability));

        cuDriverGetVersion(out int driver);
        var built = Version.Parse(Text("cuda.txt")!);
        int needed = 1000 * built.Major + (image.IsPtx ? 10 * built.Minor : 0);
        if (driver >= needed) return null;
        string remedy = needed == 13000 ? "Update the driver to version 580 or later"
            : needed == 12000 ? "Update the driver to version 525 or later" : "Update the driver";
        return (cudaErrorInsufficientDriver,
            $"'{path}' needs an NVIDIA driver for CUDA {needed / 1000}.{needed % 1000 / 10}, and this one is for CUDA" +
            $" {driver / 1000}.{driver % 1000 / 10}. {remedy}{(driver >= 12000 ? ", or build on this machine" : "")}");
    }

    string WhyNoCodeFor(int capability)
    {
        string remedy = capability switch
        {
            < 70 => "Kernels need 7.5 or later: a GeForce GTX 16 or RTX, a T4, or a newer GPU",
            < 75 => $"Build on this machine, or add {capability} to HybridizerArchitectures",
            _ => $"Add {capability} to HybridizerArchitectures, or leave that property out",
        };
        return $"'{path}' has no code for this GPU, whose compute capability is {capability / 10}.{capability % 10}. {remedy}";
    }

    static int CapabilityOf(int device)
    {
        cuDeviceGetAttribute(out int major, cudaDeviceAttr.cudaDevAttrComputeCapabilityMajor, device);
        cuDeviceGetAttribute(out int minor, cudaDeviceAttr.cudaDevAttrComputeCapabilityMinor, device);
        return 10 * major + minor;
    }

    string? Text(string resource) => resources.TryGetValue(resource, out byte[]? bytes) ? Encoding.UTF8.GetString(bytes) : null;
}
