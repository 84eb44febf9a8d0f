using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The kernel behind a typed call. It finds the arguments in the delegate's target, and keeps them pinned.</summary>
internal sealed class TypedKernel
{
    /// <summary>What a call has besides its delegate. Each points to the stack.</summary>
    public unsafe ref struct Operands
    {
        public void* From, To, Result;
    }

    /// <summary>The closure of a lambda, or that of a scope around it.</summary>
    sealed class Scope
    {
        public readonly List<(int Argument, int Offset)> Variables = [];
        public Scope? Outer;
        public int OuterOffset;
    }

    readonly CompiledKernel kernel;
    readonly bool[] isRawPointer;
    readonly Scope? closure;
    readonly List<(int Argument, StaticAddress Address)> statics = [];
    readonly int self = -1, from = -1, to = -1, result = -1;

    public TypedKernel(CompiledKernel kernel, object? target)
    {
        (this.kernel, isRawPointer) = (kernel, new bool[kernel.Arguments.Length]);
        for (int i = 0; i < kernel.Arguments.Length; i++)
        {
            ArgumentEntry entry = kernel.Arguments[i].Entry;
            switch (entry.Source)
            {
                case ArgumentSource.From: from = i; break;
                case ArgumentSource.To: to = i; break;
                case ArgumentSource.Result: result = i; break;
                case ArgumentSource.Captured: AddVariable(closure ??= new(), target!, entry.Path, i); break;
                // A struct's method works on the box.
                case ArgumentSource.This when entry.ByRef: (closure = new()).Variables.Add((i, 0)); break;
                case ArgumentSource.This: self = i; break;
                case ArgumentSource.Static when StaticFields.HaveAddresses && kernel.Needs?.Defers(i) != true:
                    statics.Add((i, StaticFields.AddressOf(kernel.Arguments[i].Static!)));
                    break;
            }
        }
    }

    static void AddVariable(Scope scope, object instance, ReadOnlySpan<string> path, int argument)
    {
        FieldInfo field = Layout.FieldOf(instance.GetType(), path[0]);
        int offset = Layout.ManagedOffset(field, instance);
        if (path.Length == 1) scope.Variables.Add((argument, offset));
        else
        {
            scope.OuterOffset = offset;
            AddVariable(scope.Outer ??= new(), field.GetValue(instance)!, path[1..], argument);
        }
    }

    [MethodImpl(Call.Hot)]
    public unsafe void Invoke(HybRunner runner, in Settings settings, object? target, in Operands operands)
    {
        byte** values = stackalloc byte*[isRawPointer.Length];
        if (self >= 0) values[self] = (byte*)Unsafe.AsPointer(ref target);
        if (result >= 0) values[result] = (byte*)operands.Result;
        if (from >= 0)
        {
            CheckStart(operands.From);
            values[from] = (byte*)operands.From;
            values[to] = (byte*)operands.To;
        }
        PinAndStart(runner, settings, values, closure, target, 0);
    }

    [MethodImpl(Call.Inline)]
    unsafe void CheckStart(void* given)
    {
        Argument argument = kernel.Arguments[from];
        long start = argument.Layout.Size == sizeof(long) ? *(long*)given : *(int*)given;
        if (argument.Entry.Constant is { } only && start != only) throw OtherStart(only, start);
    }

    MissingMethodException OtherStart(int only, long start) => new(
        $"{kernel.Name} is compiled for a loop from {only}, since the build did not see the call that runs it from {start}." +
        " Write the lambda or the method in that call of For.");

    // Each level of the recursion keeps one closure or one static field pinned.
    [MethodImpl(Call.Hot)]
    unsafe void PinAndStart(HybRunner runner, in Settings settings, byte** values, Scope? scope, object? instance, int nextStatic)
    {
        if (scope != null)
            fixed (byte* fields = &Bytes.OfObject(instance!))
            {
                foreach (var (argument, offset) in scope.Variables) values[argument] = fields + offset;
                object? outer = scope.Outer == null ? null : Bytes.AsReference(ref fields[scope.OuterOffset]);
                PinAndStart(runner, settings, values, scope.Outer, outer, 0);
            }
        else if (nextStatic < statics.Count)
            fixed (byte* address = &statics[nextStatic].Address())
            {
                values[statics[nextStatic].Argument] = address;
                PinAndStart(runner, settings, values, null, null, nextStatic + 1);
            }
        else Call.Start(runner, settings, kernel, isRawPointer, values);
    }

    /// <summary>The method's result, if it has one, goes to the only element of <paramref name="results"/>.</summary>
    public async Task InvokeAsync(HybRunner runner, Settings settings, object? target, Array? results, CancellationToken token)
    {
        var pins = new List<IDisposable>();
        try
        {
            IntPtr[] values = PinArguments(target, results, pins);
            await AsyncCall.Run(runner, settings, kernel, isRawPointer, values, token).ConfigureAwait(false);
        }
        finally
        {
            pins.ForEach(static pin => pin.Dispose());
        }
    }

    unsafe IntPtr[] PinArguments(object? target, Array? results, List<IDisposable> pins)
    {
        byte* Pinned(object value)
        {
            pins.Add(Pin.Of(value));
            return (byte*)Unsafe.AsPointer(ref value is Array array ? ref Bytes.OfArray(array) : ref Bytes.OfObject(value));
        }

        var values = new IntPtr[isRawPointer.Length];
        Pinned(values);
        if (self >= 0) values[self] = (IntPtr)Pinned(new[] { target });
        if (result >= 0) values[result] = (IntPtr)Pinned(results!);
        for (Scope? scope = closure; scope != null; scope = scope.Outer)
        {
            byte* fields = Pinned(target!);
            foreach (var (argument, offset) in scope.Variables) values[argument] = (IntPtr)(fields + offset);
            if (scope.Outer != null) target = Bytes.AsReference(ref fields[scope.OuterOffset]);
        }
        return values;
    }
}
