namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>As in .NET, it reads a copy of its source, unless that could make no difference.</summary>
internal struct Reversed<S, T>(S source) : ISequence<Reversed<S, T>, T> where S : struct, ISequence<S, T>
{
    S source = source;
    T[]? copy;

    public static bool IsDense => true;

    public static Traits Traits => Traits.Defers | (IsConstant ? Traits.OpensQuietly | Traits.Constant : 0);

    public int Length { get; private set; }

    static bool IsConstant => (S.Traits & Traits.Constant) != 0;

    static bool MayNeedNoCopy => S.IsDense && (S.Traits & Traits.OpensQuietly) != 0;

    public void Open(Reading reading)
    {
        copy = IsConstant ? null : MayNeedNoCopy ? Purity.Snapshot<S, T>(source) : Operators.ToArray(new Items<S, T>(source));
        if (MayNeedNoCopy && copy is null) source.Open(Reading.InBulk);
        Length = MayNeedNoCopy && copy is null ? source.Length : copy!.Length;
    }

    public bool TryGet(int position, out T item)
    {
        if (MayNeedNoCopy && copy is null) return source.TryGet(Length - 1 - position, out item);
        item = Unchecked.At(copy!, Length - 1 - position);
        return true;
    }

    public readonly void End() { }

    public readonly void Dispose() { }

    public static void Skip(Reversed<S, T> self, int position, int count) { }

    public static int KnownCount(Reversed<S, T> self) => S.KnownCount(self.source);

    public static int Count(Reversed<S, T> self) => S.Count(self.source);

    public static bool Contains(Reversed<S, T> self, T value) => S.Contains(self.source, value);

    public static bool TryGetAt(Reversed<S, T> self, int index, out T item) =>
        (S.TraitsOf(self.source) & Traits.List) == 0 ? Plainly.TryGetAt(self, index, out item)
        : KnownCount(self) - 1 - index is >= 0 and int mirrored ? S.TryGetAt(self.source, mirrored, out item) : Plainly.None(out item);

    public static bool TryGetFirst(Reversed<S, T> self, out T item) => S.TryGetLast(self.source, out item);

    public static bool TryGetLast(Reversed<S, T> self, out T item) => S.TryGetFirst(self.source, out item);
}
