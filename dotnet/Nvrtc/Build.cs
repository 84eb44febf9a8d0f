using System.Runtime.ExceptionServices;
using System.Text;

namespace Hybridizer.Nvrtc;

/// <summary>One build, which compiles no kernel if only the manifest or the line numbers have changed.</summary>
static class Build
{
    /// <summary>NVRTC recurses along the nesting of the source.</summary>
    const int StackBytes = 256 << 20;

    public static void Run(Arguments arguments)
    {
        string recordFile = arguments.Source + ".record";
        BuildRecord? earlier = BuildRecord.Read(recordFile);
        var machine = Machine.Ask(earlier?.Machine);
        Architecture[]? named = arguments.Architectures is { } list ? Architecture.Parse(list, machine) : null;
        bool needsCuda12 = machine.NeedsCuda12 || named?[0].Number < Architecture.Oldest;
        var nvrtc = Installation.FindOrDownload(needsCuda12, arguments.MayDownload);

        var source = new Source(arguments.Source, arguments.Flags);
        string key = Key(arguments, nvrtc, source);
        BuildRecord record = earlier?.Key == key && earlier.Machine == machine
            ? earlier
            : new BuildRecord(key, machine, Compile(new Compiler(nvrtc), source, named, machine, arguments.IsQuick));
        if (record != earlier) record.Write(recordFile);
        File.WriteAllLines(arguments.Source + ".headers", source.Headers);

        var resources = new List<Resource>(record.Code)
        {
            new("manifest.json", File.ReadAllBytes(arguments.Manifest)),
            new("cuda.txt", Encoding.UTF8.GetBytes(nvrtc.Version.ToString(2))),
        };
        SatelliteWriter.Write(arguments.Output, resources);
    }

    /// <summary>All that the GPU code depends on.</summary>
    static string Key(Arguments arguments, Installation nvrtc, Source source)
    {
        var key = new StringBuilder();
        key.AppendLine(typeof(Build).Module.ModuleVersionId.ToString()).AppendLine(arguments.Architectures).Append(arguments.IsQuick);
        key.AppendLine(nvrtc.Library).Append(new FileInfo(nvrtc.Library).Length).AppendJoin('\n', arguments.Flags);
        // Only a flag can ask for the debug information that C# line numbers go into.
        foreach (string line in source.Lines)
            if (arguments.Flags.Length > 0 || !line.StartsWith("#line ", StringComparison.Ordinal)) key.AppendLine(line);
        foreach (string header in source.Headers) key.AppendLine(header).Append(File.ReadAllText(header));
        return key.ToString();
    }

    static List<Resource> Compile(Compiler compiler, Source source, Architecture[]? named, Machine machine, bool isQuick)
    {
        Architecture[] targets = named ?? Architecture.Defaults(compiler, machine, isQuick);
        for (int i = 0; i < targets.Length; i++) targets[i] = compiler.Require(targets[i], machine);

        var results = new Compilation[targets.Length];
        var threads = new Thread[targets.Length];
        ExceptionDispatchInfo? thrown = null;
        for (int i = 0; i < targets.Length; i++)
        {
            threads[i] = new Thread(CompileOne, StackBytes);
            threads[i].Start(i);
        }
        foreach (Thread thread in threads) thread.Join();
        thrown?.Throw();

        var code = new List<Resource>();
        for (int i = 0; i < targets.Length; i++)
        {
            if (!results[i].Succeeded) throw new Messages(source, results[i].Log).Explain(compiler, targets[i]);
            code.Add(new($"sm_{targets[i].Name}.cubin", results[i].Cubin));
            code.Add(new($"sm_{targets[i].Name}.symbols", Encoding.UTF8.GetBytes(results[i].Symbols)));
            if (targets[i].NeedsPtx(targets)) code.Add(new($"sm_{targets[i].Name}.ptx", results[i].Ptx));
        }
        if (results[^1].Log.Length > 0) Console.Error.Write(new Messages(source, results[^1].Log).ToString());
        return code;

        void CompileOne(object? index)
        {
            try
            {
                results[(int)index!] = compiler.Compile(source, $"-arch=sm_{targets[(int)index!].Name}");
            }
            catch (Exception error)
            {
                thrown = ExceptionDispatchInfo.Capture(error);
            }
        }
    }
}
