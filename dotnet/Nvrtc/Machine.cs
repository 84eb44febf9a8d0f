using System.Runtime.InteropServices;

namespace Hybridizer.Nvrtc;

/// <summary>The NVIDIA driver of the machine that builds, and its first GPU. Either is 0 if there is none.</summary>
/// <param name="Driver">The newest CUDA that it runs, as in 13000.</param>
/// <param name="Capability">As in 90.</param>
sealed unsafe record Machine(int Driver, int Capability)
{
    /// <summary>CUDA 13 would give code that cannot run here, and CUDA 12 would not.</summary>
    public bool NeedsCuda12 => Driver >= 12000 && Capability >= Architecture.OldestOfCuda12
        && (Driver < 13000 || Capability < Architecture.Oldest);

    /// <summary>To start the driver can take longer than the whole build, so an earlier answer serves while it lasts.</summary>
    public static Machine Ask(Machine? earlier)
    {
        const int Major = 75, Minor = 76;
        if (!NativeLibrary.TryLoad(OperatingSystem.IsWindows() ? "nvcuda.dll" : "libcuda.so.1", out IntPtr library))
            return new Machine(0, 0);
        int driver = 0, major = 0, minor = 0;
        ((delegate* unmanaged<int*, int>)NativeLibrary.GetExport(library, "cuDriverGetVersion"))(&driver);
        if (earlier?.Driver == driver && earlier.Capability != 0) return earlier;

        var start = (delegate* unmanaged<uint, int>)NativeLibrary.GetExport(library, "cuInit");
        var attribute = (delegate* unmanaged<int*, int, int, int>)NativeLibrary.GetExport(library, "cuDeviceGetAttribute");
        bool hasGpu = start(0) == 0 && attribute(&major, Major, 0) == 0 && attribute(&minor, Minor, 0) == 0;
        return new Machine(driver, hasGpu ? 10 * major + minor : 0);
    }
}
