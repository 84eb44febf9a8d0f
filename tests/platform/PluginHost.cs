// Its arguments are the folders with two builds of a plug-in, which it installs in turn in one place.
using System;
using System.IO;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;
using Hybridizer.Runtime.CUDAImports;

string place = Directory.CreateDirectory("plugin").FullName;
HybRunner? hosts = null;
bool isRight = true;
foreach (int build in new[] { 1, 2, 1 })
{
    foreach (string file in Directory.GetFiles(args[build - 1]))
    {
        File.Delete(Path.Combine(place, Path.GetFileName(file)));
        File.Copy(file, Path.Combine(place, Path.GetFileName(file)));
    }
    hosts ??= HybRunner.OMP(Path.Combine(place, "libCase_OMP.so"));
    Try("its own runner", build, "Run", null, sharesRuntime: true);
    Try("the host's runner", build, "Run", hosts, sharesRuntime: true);
    Try("its own runtime", build, "Run", null, sharesRuntime: false);
}
// C#'s binder never lets go of a type that has used `dynamic`.
isRight &= Call("Wrap", null, true).Result == 1 && Call("Wrap", hosts, true).Result == 1;
Console.WriteLine(isRight ? "PASS" : "FAIL");

void Try(string how, int build, string method, HybRunner? runner, bool sharesRuntime)
{
    var (result, context) = Call(method, runner, sharesRuntime);
    // The runtime's timer for idle memory takes a few seconds to end.
    for (int turn = 0; turn < 300 && context.IsAlive; turn++)
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
        Thread.Sleep(turn < 10 ? 0 : 50);
    }
    if (result != build || context.IsAlive) Console.WriteLine($"Build {build} with {how}: got {result}, still loaded: {context.IsAlive}");
    isRight &= result == build && !context.IsAlive;
}

[MethodImpl(MethodImplOptions.NoInlining)]
(int Result, WeakReference Context) Call(string method, HybRunner? runner, bool sharesRuntime)
{
    var context = new AssemblyLoadContext("plug-in", isCollectible: true);
    if (!sharesRuntime) context.LoadFromAssemblyPath(typeof(HybRunner).Assembly.Location);
    Assembly plugin = context.LoadFromAssemblyPath(Path.Combine(place, "Case.dll"));
    int result = plugin.GetType("Plugin")!.GetMethod(method)!.CreateDelegate<Func<object?, int>>()(runner);
    context.Unload();
    return (result, new WeakReference(context, trackResurrection: true));
}
