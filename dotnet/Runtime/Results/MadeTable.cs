using System.Collections.Concurrent;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Finds what a satellite's kernels may make, by the ids and the addresses that they leave in results.</summary>
internal sealed class MadeTable
{
    readonly Satellite satellite;
    /// <summary>By id.</summary>
    readonly ClassEntry?[] entries;
    readonly MadeClass?[] classes;
    readonly ConcurrentDictionary<long, (MethodInfo?, bool)> methods = [];
    readonly Constant[] constants;
    /// <summary>Each GPU has its own copy of the constants. The satellite stands for the CPU.</summary>
    readonly ConcurrentDictionary<object, Dictionary<IntPtr, Constant>> constantsByAddress = [];

    public MadeTable(Satellite satellite)
    {
        this.satellite = satellite;
        Manifest manifest = satellite.Manifest;
        // Of the host's classes, only the boxes of arrays and the types of elements are looked up here.
        ClassEntry[] all = [.. manifest.Classes, .. manifest.MadeClasses];
        entries = new ClassEntry?[all.Length == 0 ? 0 : all.Max(entry => entry.Id) + 1];
        foreach (ClassEntry entry in all) entries[entry.Id] = entry;
        classes = new MadeClass?[entries.Length];
        constants = Array.ConvertAll(manifest.Constants, entry => new Constant(satellite, entry));
    }

    public MadeClass? ClassWithId(long id) => (ulong)id < (ulong)entries.Length && entries[id] is { } entry
        ? classes[id] ??= new MadeClass(satellite, entry)
        : null;

    /// <summary>With whether a delegate of it calls the override in its target's class.</summary>
    public (MethodInfo? Method, bool IsVirtual) MethodWithId(long id) => methods.GetOrAdd(id, static (id, satellite) =>
    {
        MemberEntry? entry = satellite.Manifest.Methods.Concat(satellite.Manifest.MadeMethods).FirstOrDefault(it => it.Id == id);
        return entry == null ? default : (satellite.Methods.Find(entry), entry.IsVirtual);
    }, satellite);

    /// <summary>For the GPU whose context is current.</summary>
    public Dictionary<IntPtr, Constant> ConstantsOn(Gpu? gpu) =>
        constantsByAddress.GetOrAdd((object?)gpu ?? satellite, static (place, self) => self.LocateConstants(place as Gpu), this);

    Dictionary<IntPtr, Constant> LocateConstants(Gpu? gpu)
    {
        var found = new Dictionary<IntPtr, Constant>();
        for (int number = 0; number < constants.Length; number++)
        {
            satellite.Code.FindConstant(number, gpu, out IntPtr address).Check("find the satellite's constants");
            found[address] = constants[number];
        }
        return found;
    }
}
