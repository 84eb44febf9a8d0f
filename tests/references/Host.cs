// Kernels that take the commonest delegate types, in a program whose host code uses large libraries.
using System;
using System.Linq;
using System.Threading.Tasks;
using Hybridizer.Runtime.CUDAImports;

public class Item { public int Value; public string Text = "{}"; }

public class Kernels
{
    [EntryPoint]
    public static void Do(Action action) => action();

    [EntryPoint]
    public static void Mark<T>(Func<T, bool> test, T[] items, int[] marks) =>
        Parallel.For(0, items.Length, i => marks[i] = test(items[i]) ? 1 : 0);

    [EntryPoint]
    public static void Map<T>(Func<T, T> map, T[] items) => Parallel.For(0, items.Length, i => items[i] = map(items[i]));

    public static int Main(string[] args)
    {
        dynamic wrapped = HybRunner.OMP(args[1]).Wrap(new Kernels());
        Item[] items = [new() { Value = 1 }, new() { Value = 9 }];
        string[] words = ["a", "long"];
        int[] numbers = [3, 4], large = new int[2], even = new int[2], brief = new int[2];
        wrapped.Do((Action)(() => numbers[0]++));
        wrapped.Map<int>((Func<int, int>)(x => x * x - 1), numbers);
        wrapped.Map<Item>((Func<Item, Item>)(item => { item.Value++; return item; }), items);
        wrapped.Mark<Item>((Func<Item, bool>)(item => item.Value > 5), items, large);
        wrapped.Mark<int>((Func<int, bool>)(x => x % 5 == 0), numbers, even);
        wrapped.Mark<string>((Func<string, bool>)(word => word.Length < 2), words, brief);
        string got = string.Join(" ", numbers.Concat(large).Concat(even).Concat(brief));
        Console.WriteLine(got == "15 15 0 1 1 1 1 0" ? "PASS" : $"FAIL: {got}");
        return 0;
    }

#if LIBRARIES
    public static Delegate[] OnlyForTheHost(Item item) =>
    [
        (Action)(() => Newtonsoft.Json.JsonConvert.SerializeObject(item)),
        (Action)(() => new Microsoft.Build.Evaluation.Project(item.Text).Build()),
        (Func<Item, bool>)(other => Newtonsoft.Json.Linq.JObject.Parse(other.Text).HasValues),
        (Func<Item, Item?>)(other => Newtonsoft.Json.JsonConvert.DeserializeObject<Item>(other.Text)),
        (Func<string, bool>)(code => Microsoft.CodeAnalysis.CSharp.CSharpSyntaxTree.ParseText(code).GetDiagnostics().Any()),
        (Func<int, int>)(x => Microsoft.CodeAnalysis.CSharp.CSharpCompilation.Create("Empty").GetDiagnostics().Length + x),
    ];
#endif
}

#if LIBRARIES
// A library calls these with objects and delegates of its own.
public class Walker : Microsoft.CodeAnalysis.CSharp.CSharpSyntaxWalker;
public class Resolver : Newtonsoft.Json.Serialization.DefaultContractResolver;
public class Logger : Microsoft.Build.Logging.ConsoleLogger;
#endif
