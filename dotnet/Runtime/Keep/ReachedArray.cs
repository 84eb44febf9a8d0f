using System.Diagnostics.CodeAnalysis;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// An array that can be kept. <paramref name="Field"/> is the last one on the way to it, and null if there was none.
/// </summary>
internal readonly record struct ReachedArray(Array Array, int ElementBytes, FieldInfo? Field)
{
    /// <summary>
    /// Of a class or struct, the fields that may lead to an array. Of an array of values, its element's size.
    /// </summary>
    sealed record Shape(FieldInfo[] Fields, int ElementBytes = 0);

    static readonly MemberCache<Type, Shape> shapes = new();

    /// <summary>These lead to much of the process, and to nothing that a kernel can use.</summary>
    static readonly Type[] Opaque =
    [
        typeof(string), typeof(MemberInfo), typeof(Assembly), typeof(Module), typeof(Thread), typeof(Task),
        typeof(Stream), typeof(CancellationTokenSource), typeof(SynchronizationContext), typeof(IServiceProvider),
        typeof(HybRunner), typeof(KernelProxy), typeof(KeepScope), typeof(ResidentArray),
    ];

    public long Bytes => Array.LongLength * ElementBytes;

    /// <summary>
    /// The arrays without references that the roots reach through fields, elements and delegates, rows in order.
    /// </summary>
    public static List<ReachedArray> From(object?[] roots)
    {
        var found = new List<ReachedArray>();
        var seen = new HashSet<object>(ReferenceEqualityComparer.Instance);
        var unvisited = new Queue<(object Value, FieldInfo? Field)>();
        void Reach(object? value, FieldInfo? field)
        {
            // A struct comes in a new box each time.
            if (value != null && (value is ValueType || seen.Add(value))) unvisited.Enqueue((value, field));
        }

        Reach(roots, null);
        while (unvisited.TryDequeue(out var next))
        {
            Shape shape = shapes.GetOrAdd(next.Value.GetType(), ShapeOf);
            if (next.Value is Delegate function) Reach(function.Target, next.Field);
            else if (next.Value is not Array array)
                foreach (FieldInfo field in shape.Fields) Reach(field.GetValue(next.Value), field);
            else if (shape.ElementBytes == 0)
                foreach (object? element in array) Reach(element, next.Field);
            else if (CanBeKept(array)) found.Add(new ReachedArray(array, shape.ElementBytes, next.Field));
        }
        return found;
    }

    static bool CanBeKept(Array array)
    {
        for (int d = 0; d < array.Rank; d++)
            if (array.GetLowerBound(d) != 0) return false;
        return array.LongLength > 0 && ResidentArray.Owning(array) == null;
    }

    static Shape ShapeOf(Type type) => type.GetElementType() is { } element
        ? new Shape([], HoldsReferences(element) ? 0 : Layout.SizeOf(element))
        : new Shape([.. FieldsOf(type).Where(field => HoldsReferences(field.FieldType))]);

    static bool HoldsReferences(Type type) =>
        !type.IsPrimitive && !type.IsPointer && !type.IsFunctionPointer
        && (!type.IsValueType || FieldsOf(type).Any(field => HoldsReferences(field.FieldType)));

    [UnconditionalSuppressMessage("Trimming", "IL2075", Justification = "What is not found crosses with each call.")]
    static List<FieldInfo> FieldsOf(Type type)
    {
        var fields = new List<FieldInfo>();
        if (Array.Exists(Opaque, opaque => opaque.IsAssignableFrom(type))) return fields;
        for (Type? level = type; level != null; level = level.BaseType)
            fields.AddRange(level.GetFields(Satellite.Declared & ~BindingFlags.Static));
        return fields;
    }
}
