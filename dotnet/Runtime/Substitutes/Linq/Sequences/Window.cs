namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>Which items a <c>Skip</c> and a <c>Take</c> leave. Neither number is negative.</summary>
internal readonly record struct Bounds(int Skip, int Take)
{
    /// <summary>As a <see cref="Take"/>, no limit.</summary>
    public const int All = int.MaxValue;

    /// <summary>These bounds, applied to what the outer ones leave.</summary>
    public Bounds Within(Bounds outer) => new(
        outer.Skip + Math.Min(Skip, int.MaxValue - outer.Skip),
        outer.Take == All ? Take : Math.Min(Take, Math.Max(outer.Take - Skip, 0)));

    /// <summary>How many are left of this many.</summary>
    public int CountOf(int count) => Math.Min(Math.Max(count - Skip, 0), Take);
}

/// <summary><c>Skip</c> and <c>Take</c>. With nothing to take, it leaves its source alone.</summary>
internal struct Window<S, T>(S source, Bounds bounds) : ISequence<Window<S, T>, T> where S : struct, ISequence<S, T>
{
    const Traits Kept = Traits.RandomAccess | Traits.List | Traits.Constant;

    readonly Bounds Bounds = bounds;
    Cursor<S, T> cursor = new(source);
    int skipped, taken;

    public static bool IsDense => S.IsDense;

    public static Traits Traits => Traits.Defers | S.Traits & Kept | (S.IsDense && (S.Traits & Traits.RandomAccess) == 0 ? 0 : S.Traits & Traits.OpensQuietly);

    readonly S Source => cursor.Sequence;

    public int Length => IsOpened ? Bounds.CountOf(cursor.Sequence.Length) : 0;

    readonly bool IsOpened => (S.Traits & Traits.OpensQuietly) != 0 || Bounds.Take > 0;

    public void Open(Reading reading)
    {
        if (!IsOpened) return;
        cursor.Sequence.Open(Reading.ByIndex);
        if (S.IsDense) S.Skip(cursor.Sequence, 0, Bounds.Take > 0 ? Math.Min(Bounds.Skip, cursor.Sequence.Length) : 0);
        else if (Bounds.Take > 0 && Bounds.Skip > 0 && cursor.TrySkip(Bounds.Skip)) skipped = Bounds.Skip;
    }

    public bool TryGet(int position, out T item)
    {
        if (S.IsDense) return cursor.Sequence.TryGet(Bounds.Skip + position, out item);
        if (Bounds.Take != Bounds.All && taken++ == Bounds.Take) return Plainly.None(out item);
        while (cursor.MoveNext())
        {
            item = cursor.Current;
            if (Bounds.Skip == 0 || skipped == Bounds.Skip) return true;
            skipped++;
        }
        return Plainly.None(out item);
    }

    public void End()
    {
        if (Length < Bounds.Take) cursor.Sequence.End();
    }

    public void Dispose()
    {
        if (IsOpened) cursor.Dispose();
    }

    public static Traits TraitsOf(Window<S, T> self) => Traits | S.TraitsOf(self.Source) & Kept;

    public static void Skip(Window<S, T> self, int position, int count) => S.Skip(self.Source, self.Bounds.Skip + position, count);

    public static int KnownCount(Window<S, T> self) => IsRandomAccess(self) ? self.Bounds.CountOf(S.KnownCount(self.Source)) : -1;

    public static bool TryGetAt(Window<S, T> self, int index, out T item) =>
        !IsRandomAccess(self) ? Plainly.TryGetAt(self, index, out item)
        : (uint)index < (uint)KnownCount(self) ? S.TryGetAt(self.Source, self.Bounds.Skip + index, out item) : Plainly.None(out item);

    public static bool TryGetLast(Window<S, T> self, out T item) =>
        IsRandomAccess(self) ? TryGetAt(self, KnownCount(self) - 1, out item) : Plainly.TryGetLast(self, out item);

    public static IEnumerable<T> Slice(Window<S, T> self, Bounds bounds) => new Chain<Window<S, T>, T>(new(self.Source, bounds.Within(self.Bounds)));

    static bool IsRandomAccess(Window<S, T> self) => (S.TraitsOf(self.Source) & Traits.RandomAccess) != 0;
}

/// <summary>A range of a source that has <see cref="Traits.RandomAccess"/>. Its ends are found when it is opened.</summary>
internal struct Trimmed<S, T>(S source, Ends ends) : ISequence<Trimmed<S, T>, T> where S : struct, ISequence<S, T>
{
    Window<S, T> window;

    public static bool IsDense => true;

    public static Traits Traits => S.Traits & (Traits.OpensQuietly | Traits.Constant);

    public int Length => window.Length;

    public void Open(Reading reading)
    {
        window = new(source, ends.BoundsFor(S.KnownCount(source)));
        window.Open(reading);
    }

    public bool TryGet(int position, out T item) => window.TryGet(position, out item);

    public void End() => window.End();

    public void Dispose() => window.Dispose();
}

/// <summary>A <see cref="Range"/> whose flags are apart from its numbers, so that they fold where only they are constants.</summary>
internal readonly record struct Ends(int Start, bool StartsFromEnd, int End, bool EndsFromEnd)
{
    /// <summary>Whether it is empty for any number of items.</summary>
    public bool IsEmpty => StartsFromEnd ? Start == 0 || EndsFromEnd && End >= Start : !EndsFromEnd && Start >= End;

    public Bounds BoundsFor(int count)
    {
        int start = StartsFromEnd ? Math.Max(count - Start, 0) : Start, end = EndsFromEnd ? Math.Max(count - End, 0) : End;
        return new(start, Math.Max(end - start, 0));
    }
}
