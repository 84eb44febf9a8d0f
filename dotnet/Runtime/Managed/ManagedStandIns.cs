using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Gives .NET code the declared type where an array, a resident array or an address is passed for another of them.</summary>
internal sealed class ManagedStandIns : IDisposable
{
    /// <summary>A range of a resident array that is passed for a parameter.</summary>
    readonly record struct Part(int Position, ResidentArray Whole, long Offset, long Bytes);

    readonly ParameterInfo[] parameters;
    readonly object?[] values;
    readonly List<Part> parts = [];
    /// <summary>An array cannot be a part of another, so a slice is copied, and what has changed is copied back.</summary>
    readonly List<(Part Part, Array Original, Array Copy)> copies = [];

    public ManagedStandIns(ParameterInfo[] parameters, object?[] values)
    {
        (this.parameters, this.values) = (parameters, values);
        foreach (ParameterInfo parameter in parameters.Where(IsStoodInFor))
            if (values[parameter.Position] is ResidentArray resident)
                parts.Add(new(parameter.Position, resident.Whole, resident.Offset, resident.Size));
            else if (values[parameter.Position] is IntPtr address and not 0)
            {
                var (whole, offset, _) = ResidentMemory.Find(address) ?? throw new ArgumentException(
                    ".NET code cannot take this address for an array. Pass an array or a resident array.", parameter.Name);
                parts.Add(new(parameter.Position, whole, offset, whole.Size - offset));
            }
    }

    /// <summary>Replaces the values, once the call has its turn.</summary>
    public ManagedStandIns Convert()
    {
        foreach (Part part in parts)
        {
            Array host = part.Whole.HostForWriting();
            Type element = Layout.ElementTypeOf(parameters[part.Position].ParameterType)!;
            values[part.Position] = part.Bytes == part.Whole.Size && part.Whole.ElementType == element ? host : CopyOf(part, element);
        }
        foreach (ParameterInfo parameter in parameters.Where(IsStoodInFor))
            values[parameter.Position] = values[parameter.Position] is Array array ? ResidentArray.Around(array, parameter.ParameterType) : null;
        return this;
    }

    public void Dispose()
    {
        foreach (var (part, original, copy) in copies)
            for (nint i = 0; i < part.Bytes; i++)
                if (Unsafe.Add(ref Bytes.OfArray(copy), i) is var now && now != Unsafe.Add(ref Bytes.OfArray(original), i))
                    Unsafe.Add(ref StartOf(part), i) = now;
    }

    bool IsStoodInFor(ParameterInfo parameter) =>
        values[parameter.Position] is { } value && !Conversions.PassedType(parameter).IsInstanceOfType(value);

    static ref byte StartOf(Part part) => ref Unsafe.Add(ref Bytes.OfArray(part.Whole.HostForWriting()), (nint)part.Offset);

    Array CopyOf(Part part, Type element)
    {
        var copy = Array.CreateInstance(element, part.Bytes / Layout.SizeOf(element));
        part = part with { Bytes = copy.LongLength * Layout.SizeOf(element) };
        Bytes.Copy(ref Bytes.OfArray(copy), ref StartOf(part), part.Bytes);
        copies.Add((part, (Array)copy.Clone(), copy));
        return copy;
    }
}
