using System.Reflection;
using System.Reflection.Metadata;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What a method does, itself or through its callees.</summary>
[Flags]
internal enum CodeTraits
{
    None = 0,
    /// <summary>Anything that differs between threads or with the geometry, barriers and shared memory included.</summary>
    ReadsIndex = 1,
    TwoDimensional = 2,
    /// <summary>It reads <c>blockIdx</c> or <c>gridDim</c> along that axis.</summary>
    GridX = 4, GridY = 8,
    Syncs = 16,
    Loops = 32,
    /// <summary>It calls <see cref="Parallel"/> itself, which knows nothing of a grid.</summary>
    DotnetLoops = 64,
    /// <summary>It calls a method whose C# body is not what a kernel runs.</summary>
    Rebinds = 128,
}

/// <summary>
/// Follows the calls in a kernel's IL, as src/program/execution.rs follows them in the IR. A virtual call leads to the classes
/// that the kernel makes or is given, and a delegate's to the methods that it is given.
/// </summary>
internal sealed class KernelScan
{
    /// <summary>A generic method can call ever deeper instances of itself.</summary>
    const int DeepestTypeArgument = 12;

    readonly HashSet<MethodBase> methods = [];
    readonly HashSet<MethodInfo> virtualCalls = [];
    readonly HashSet<Type> classes = [];
    readonly HashSet<FieldInfo> fields = [];
    bool callsDelegates;

    public KernelScan(MethodBase root) => Direct = Follow(root);

    KernelScan(KernelScan other) =>
        (Direct, methods, virtualCalls, classes, fields, callsDelegates) =
            (other.Direct, [.. other.methods], [.. other.virtualCalls], [.. other.classes], [.. other.fields], other.callsDelegates);

    /// <summary>With no virtual call on the way. A lambda counts as called where it is written.</summary>
    public CodeTraits Direct { get; }

    /// <summary>What the virtual and delegate calls add, in a call with these arguments.</summary>
    public CodeTraits Dispatched(IEnumerable<object?> arguments) =>
        virtualCalls.Count > 0 || callsDelegates ? new KernelScan(this).FollowDispatch(arguments) : CodeTraits.None;

    CodeTraits FollowDispatch(IEnumerable<object?> arguments)
    {
        var (traits, resolved) = (CodeTraits.None, new HashSet<(Type, MethodInfo)>());
        for (int before = -1; before != methods.Count;)
        {
            before = methods.Count;
            HashSet<MethodInfo> targets = FindObjects(arguments);
            foreach (Type type in classes)
                foreach (MethodInfo declared in virtualCalls)
                    if (resolved.Add((type, declared)) && MethodCode.Implementation(type, declared) is { } own) targets.Add(own);
            foreach (MethodInfo target in targets) traits |= Follow(target);
        }
        return traits;
    }

    CodeTraits Follow(MethodBase root)
    {
        var (traits, work) = (CodeTraits.None, new Stack<MethodBase>([root]));
        while (work.TryPop(out MethodBase? method))
        {
            if (!methods.Add(method)) continue;
            traits |= DeviceCalls.TraitsOf(method, out MethodBase? body);
            if (body == null || DepthOf(body) > DeepestTypeArgument) continue;
            foreach (IlInstruction instruction in MethodCode.Of(body).Instructions)
                switch (instruction.Member)
                {
                    case FieldInfo field: fields.Add(field); break;
                    case MethodInfo { Name: "Invoke" } invoke when invoke.DeclaringType!.IsSubclassOf(typeof(Delegate)):
                        callsDelegates = true;
                        break;
                    case MethodInfo declared when MethodCode.IsDispatched(instruction): virtualCalls.Add(declared); break;
                    case MethodBase callee when instruction.Code != ILOpCode.Ldtoken:
                        if (instruction.Code == ILOpCode.Newobj) AddClass(callee.DeclaringType!);
                        callsDelegates |= DeviceCalls.IsLoop(callee) || callee.DeclaringType == typeof(HybRunner);
                        work.Push(callee);
                        break;
                    case Type boxed when instruction.Code == ILOpCode.Box: AddClass(boxed); break;
                }
        }
        bool readsRows = fields.Any(field => field.DeclaringType == typeof(dim3) && field.Name != nameof(dim3.x))
            && methods.Any(DeviceCalls.GivesThreeAxes);
        return readsRows ? traits | CodeTraits.TwoDimensional | CodeTraits.GridY : traits;
    }

    void AddClass(Type type)
    {
        if (MethodCode.IsApplications(type)) classes.Add(type);
    }

    static int DepthOf(MethodBase method) =>
        (method.IsGenericMethod ? method.GetGenericArguments() : []).Append(method.DeclaringType!).Max(DepthOf);

    static int DepthOf(Type type) =>
        1 + (type.HasElementType ? DepthOf(type.GetElementType()!) : type.GenericTypeArguments.Select(DepthOf).DefaultIfEmpty().Max());

    /// <summary>Notes the classes of what the fields that are used lead to, and gives the methods of the delegates there.</summary>
    HashSet<MethodInfo> FindObjects(IEnumerable<object?> arguments)
    {
        var (targets, seen) = (new HashSet<MethodInfo>(), new HashSet<object>(ReferenceEqualityComparer.Instance));
        var work = new Stack<object?>(arguments.Concat(fields.Where(field => field.IsStatic && MayLeadToCode(field.FieldType)).Select(ReadStatic)));
        var links = new Dictionary<Type, FieldInfo[]>();
        while (work.TryPop(out object? value))
        {
            if (value == null || !seen.Add(value)) continue;
            Type type = value.GetType();
            if (value is Delegate function)
            {
                if (callsDelegates) targets.Add(function.Method);
                work.Push(function.Target);
            }
            else if (value is not Array array)
            {
                if (!links.TryGetValue(type, out FieldInfo[]? own)) links[type] = own = LinksOf(type);
                foreach (FieldInfo field in own) work.Push(field.GetValue(value));
            }
            else if (MayLeadToCode(type))
                foreach (object? element in array) work.Push(element);
        }
        foreach (Type type in links.Keys) AddClass(type);
        return targets;
    }

    // The methods of .NET's collections and tuples are not read, so all their fields count.
    FieldInfo[] LinksOf(Type? type) => type == null ? [] :
    [
        .. type.GetFields(Satellite.Declared).Where(field => !field.IsStatic && MayLeadToCode(field.FieldType)
            && (MethodCode.IsApplications(type) ? fields.Contains(field) : type.IsGenericType && !MethodCode.IsRuntimes(type))),
        .. LinksOf(type.BaseType),
    ];

    static bool MayLeadToCode(Type type) => type.IsArray ? MayLeadToCode(type.GetElementType()!)
        : !type.IsValueType ? type != typeof(string) && !type.IsPointer && !type.IsFunctionPointer
        : !type.IsPrimitive && type.GetFields(Satellite.Declared).Any(field => !field.IsStatic && MayLeadToCode(field.FieldType));

    /// <summary>Null if its class cannot be initialised, which the kernel finds out if it gets there.</summary>
    public static object? ReadStatic(FieldInfo field)
    {
        try
        {
            return field.GetValue(null);
        }
        catch (Exception error) when (error is TargetInvocationException or TypeInitializationException)
        {
            return null;
        }
    }
}
