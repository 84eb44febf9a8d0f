using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Makes arrays of one element type. All the elements of a new one must then be set.</summary>
internal class ArrayMaker(Type element)
{
    static readonly MemberCache<Type, ArrayMaker> makers = new();

    Array? empty;

    public Type Element => element;

    /// <summary>One for all calls, which is <see cref="Array.Empty{T}"/> if there is dynamic code.</summary>
    public virtual Array Empty => empty ??= New(0);

    public static ArrayMaker Of(Type element) => makers.GetOrAdd(element, Create);

    public virtual Array New(int length) => Array.CreateInstance(element, length);

    public Array New(ReadOnlySpan<int> lengths) =>
        lengths.Length == 1 ? New(lengths[0]) : Array.CreateInstance(element, lengths.ToArray());

    static ArrayMaker Create(Type element) =>
        RuntimeFeature.IsDynamicCodeSupported && !element.IsPointer && !element.IsFunctionPointer
            ? (ArrayMaker)Activator.CreateInstance(typeof(Typed<>).MakeGenericType(element))!
            : new ArrayMaker(element);

    /// <summary>Faster for short arrays, and does not zero long ones.</summary>
    sealed class Typed<T>() : ArrayMaker(typeof(T))
    {
        public override Array Empty => Array.Empty<T>();

        public override Array New(int length) => GC.AllocateUninitializedArray<T>(length);
    }
}
