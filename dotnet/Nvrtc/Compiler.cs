using System.Runtime.InteropServices;
using System.Text;

namespace Hybridizer.Nvrtc;

/// <param name="Symbols">A line for each of the source's: its kind, and its name in the cubin and the PTX.</param>
sealed record Compilation(bool Succeeded, string Log, byte[] Cubin, byte[] Ptx, string Symbols);

/// <summary>NVRTC, loaded. Several threads can compile at once.</summary>
sealed unsafe class Compiler
{
    // NVRTC's own cache would start the driver, and without a seed the names of constants would hold the process's id.
    static readonly string[] ownFlags = ["-std=c++17", "-default-device", "-no-cache", "-frandom-seed=1"];

    public readonly Version Version;
    /// <summary>Those that it can compile for, from the oldest up.</summary>
    public readonly int[] Architectures;

    readonly Installation installation;
    readonly IntPtr library;

    public Compiler(Installation installation)
    {
        (this.installation, Version) = (installation, installation.Version);
        try
        {
            // NVRTC asks for this one by its name alone, which finds it only if it is already loaded.
            NativeLibrary.Load(installation.Builtins);
            library = NativeLibrary.Load(installation.Library);
        }
        catch (Exception error) when (error is DllNotFoundException or BadImageFormatException)
        {
            throw new Failure(Outcome.Unavailable, $"cannot load '{installation.Library}': {error.Message.ReplaceLineEndings(" ")}");
        }
        int count;
        ((delegate* unmanaged<int*, int>)Export("nvrtcGetNumSupportedArchs"))(&count);
        fixed (int* numbers = Architectures = new int[count])
            ((delegate* unmanaged<int*, int>)Export("nvrtcGetSupportedArchs"))(numbers);
    }

    /// <summary>If this machine's GPU is newer than NVRTC, it gets the PTX of the last one before it.</summary>
    public Architecture Require(Architecture target, Machine machine)
    {
        for (int i = Architectures.Length - 1; i >= 0; i--)
            if (Architectures[i] == target.Number) return target;
            else if (Architectures[i] < target.Number && target.Number == machine.Capability) return new Architecture(Architectures[i]);
        throw new Failure(Outcome.Failed,
            $"NVRTC {Version} cannot compile for the architecture {target.Name}; it knows {string.Join(", ", Architectures)}");
    }

    public Compilation Compile(Source source, params string[] moreFlags)
    {
        IntPtr program;
        // With its bare name, the result does not depend on where the project lies.
        IntPtr[] file = Texts([source.Text, Path.GetFileName(source.File)]);
        fixed (IntPtr* names = Texts(StandardHeaders.All.Keys), texts = Texts(StandardHeaders.All.Values))
            ((delegate* unmanaged<IntPtr*, IntPtr, IntPtr, int, IntPtr*, IntPtr*, int>)Export("nvrtcCreateProgram"))(
                &program, file[0], file[1], StandardHeaders.All.Count, texts, names);
        IntPtr[] expressions = Texts(source.Symbols.ConvertAll(symbol => symbol[1]));
        foreach (IntPtr expression in expressions)
            ((delegate* unmanaged<IntPtr, IntPtr, int>)Export("nvrtcAddNameExpression"))(program, expression);

        int status;
        string[] words = [.. ownFlags, .. moreFlags, .. source.Flags, .. source.Folders.ConvertAll(Include), .. installation.Includes.ConvertAll(Include)];
        IntPtr[] flags = Array.ConvertAll(words, Marshal.StringToCoTaskMemAnsi);
        fixed (IntPtr* first = flags)
            status = ((delegate* unmanaged<IntPtr, int, IntPtr*, int>)Export("nvrtcCompileProgram"))(program, flags.Length, first);

        var symbols = new StringBuilder();
        for (int i = 0; status == 0 && i < expressions.Length; i++)
        {
            IntPtr name;
            status = ((delegate* unmanaged<IntPtr, IntPtr, IntPtr*, int>)Export("nvrtcGetLoweredName"))(program, expressions[i], &name);
            if (status == 0) symbols.Append(source.Symbols[i][0]).Append(' ').Append(Marshal.PtrToStringUTF8(name)).Append('\n');
        }
        string log = Encoding.UTF8.GetString(Read(program, "ProgramLog")).TrimEnd('\0', '\n');
        return new Compilation(status == 0, log, Read(program, "CUBIN"), Read(program, "PTX"), symbols.ToString());
    }

    /// <summary>On Windows, NVRTC's paths are in the ANSI code page. A relative one leaves out a user's name that is not.</summary>
    static string Include(string folder) => "-I" + (OperatingSystem.IsWindows() ? Path.GetRelativePath(".", folder) : folder);

    byte[] Read(IntPtr program, string what)
    {
        nint size = 0;
        ((delegate* unmanaged<IntPtr, nint*, int>)Export($"nvrtcGet{what}Size"))(program, &size);
        var bytes = new byte[size];
        fixed (byte* first = bytes)
            if (size > 0) ((delegate* unmanaged<IntPtr, byte*, int>)Export($"nvrtcGet{what}"))(program, first);
        return bytes;
    }

    IntPtr Export(string name) => NativeLibrary.GetExport(library, name);

    /// <summary>They are never freed, and nor are programs: the process is about to end.</summary>
    static IntPtr[] Texts(ICollection<string> texts)
    {
        var (pointers, count) = (new IntPtr[texts.Count], 0);
        foreach (string text in texts) pointers[count++] = Marshal.StringToCoTaskMemUTF8(text);
        return pointers;
    }
}
