// With "build", writes Edited.dll. With its satellite, edits that assembly as `dotnet watch` would, between calls.
using System;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Metadata;
using Hybridizer.Runtime.CUDAImports;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;
using Microsoft.CodeAnalysis.Emit;

string text = """
    public class Kernels
    {
        [Hybridizer.Runtime.CUDAImports.EntryPoint] public static void Scale(int[] x) => x[0] *= Factor();
        public static int Factor() => 2;
        public static int OnTheHost() => 100;
    }
    """;
Compilation current = Compile(text);
if (args is ["build"])
{
    using FileStream output = File.Create("Edited.dll");
    return current.Emit(output).Success ? 0 : 1;
}

Assembly assembly = Assembly.LoadFrom("Edited.dll");
Type type = assembly.GetType("Kernels")!;
EmitBaseline baseline = EmitBaseline.CreateInitialBaseline(
    current, ModuleMetadata.CreateFromFile("Edited.dll"), _ => default, _ => default, true);
dynamic kernels = HybRunner.OMP(args[0]).Wrap(type);

Edit("OnTheHost", "=> 100", "=> 101");
string afterHostEdit = Call(kernels);
Edit("Factor", "=> 2", "=> 3");
string afterKernelEdit = Call(kernels);
File.Copy(args[0], "later.so");
string loadedLater = Call(HybRunner.OMP("later.so").Wrap(type));
Edit("Factor", "=> 3", "=> 2");
string afterUndo = Call(kernels);

const string stale = "is stale: Hot Reload has changed Kernels.Factor";
bool isRight = type.GetMethod("OnTheHost")!.Invoke(null, null) is 101 && afterHostEdit == "20"
    && afterKernelEdit.Contains(stale) && loadedLater.Contains(stale) && afterUndo == "20";
Console.WriteLine(isRight ? "PASS" : $"FAIL\n{afterHostEdit}\n{afterKernelEdit}\n{loadedLater}\n{afterUndo}");
return isRight ? 0 : 1;

static Compilation Compile(string text)
{
    string[] references =
        [typeof(object).Assembly.Location, Assembly.Load("System.Runtime").Location, typeof(HybRunner).Assembly.Location];
    return CSharpCompilation.Create("Edited", [CSharpSyntaxTree.ParseText(text)],
        references.Select(file => MetadataReference.CreateFromFile(file)), new(OutputKind.DynamicallyLinkedLibrary));
}

static string Call(dynamic kernels)
{
    int[] x = [10];
    try
    {
        kernels.Scale(x);
        return $"{x[0]}";
    }
    catch (InvalidOperationException error)
    {
        return error.Message;
    }
}

void Edit(string method, string from, string to)
{
    Compilation next = Compile(text = text.Replace(from, to));
    ISymbol In(Compilation compilation) => compilation.GetTypeByMetadataName("Kernels")!.GetMembers(method)[0];
    MemoryStream metadata = new(), il = new(), pdb = new();
    SemanticEdit[] edits = [new(SemanticEditKind.Update, In(current), In(next))];
    (baseline, current) = (next.EmitDifference(baseline, edits, _ => false, metadata, il, pdb).Baseline!, next);
    MetadataUpdater.ApplyUpdate(assembly, metadata.ToArray(), il.ToArray(), pdb.ToArray());

    const BindingFlags anyStatic = BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic;
    foreach (var handler in typeof(HybRunner).Assembly.GetCustomAttributes<MetadataUpdateHandlerAttribute>())
        handler.HandlerType.GetMethod("ClearCache", anyStatic)!.Invoke(null, [new[] { type }]);
}
