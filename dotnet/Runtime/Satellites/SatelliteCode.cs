using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What a satellite's file holds. It is a <see cref="NativeCode"/> library, or <see cref="PortableCode"/>.</summary>
internal abstract class SatelliteCode
{
    public static SatelliteCode Open(string path) => PortableCode.TryOpen(path) ?? (SatelliteCode)new NativeCode(path);

    /// <summary>The JSON, or null if the file has none.</summary>
    public abstract string? Manifest { get; }

    /// <summary>0 if there is no such export.</summary>
    public virtual IntPtr Export(string symbol) => 0;

    /// <summary>A <c>CUfunction</c>, by its number in the manifest. The GPU's context is current.</summary>
    public abstract cudaError_t FindFunction(int number, Gpu gpu, out IntPtr function);

    /// <summary>The address at which kernels have a constant. The GPU is null for the CPU flavor.</summary>
    public abstract cudaError_t FindConstant(int number, Gpu? gpu, out IntPtr address);

    /// <summary>None of its kernels may be running, or be launched again.</summary>
    public abstract void Unload();
}

/// <summary>A library that nvcc or a C++ compiler has built.</summary>
internal sealed unsafe class NativeCode(string path) : SatelliteCode
{
    readonly IntPtr library = Load(path);

    public override string? Manifest => Export("hybridizer_manifest") is not 0 and var export
        ? Marshal.PtrToStringUTF8(((delegate* unmanaged<IntPtr>)export)())
        : null;

    public override IntPtr Export(string symbol) => NativeLibrary.TryGetExport(library, symbol, out IntPtr export) ? export : 0;

    public override cudaError_t FindFunction(int number, Gpu gpu, out IntPtr function) =>
        Find("hybridizer_function", number, out function);

    public override cudaError_t FindConstant(int number, Gpu? gpu, out IntPtr address) =>
        Find("hybridizer_constant", number, out address);

    public override void Unload() => NativeLibrary.Free(library);

    static IntPtr Load(string path)
    {
        try
        {
            return NativeLibrary.Load(path);
        }
        catch (DllNotFoundException error) when (error.Message.Contains("libgomp"))
        {
            throw new DllNotFoundException(
                $"The satellite '{path}' needs OpenMP's library, libgomp.so.1, which small container images lack. Install the" +
                " package libgomp1 (on Fedora or Alpine, libgomp).", error);
        }
    }

    cudaError_t Find(string finder, int number, out IntPtr found)
    {
        IntPtr result = 0;
        cudaError_t error = ((delegate* unmanaged<int, IntPtr*, cudaError_t>)NativeLibrary.GetExport(library, finder))(number, &result);
        found = result;
        return error;
    }
}
