namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

internal struct Zipped<SA, A, SB, B, R>(SA firstSource, SB secondSource, Func<A, B, R> selector) : ISequence<Zipped<SA, A, SB, B, R>, R>
    where SA : struct, ISequence<SA, A> where SB : struct, ISequence<SB, B>
{
    Cursor<SA, A> first = new(firstSource);
    Cursor<SB, B> second = new(secondSource);
    bool hasOpenedSecond;

    public static bool IsDense => SA.IsDense && SB.IsDense && OpensBoth;

    public static Traits Traits => SA.Traits & Traits.OpensQuietly;

    public int Length => Math.Min(first.Sequence.Length, second.Sequence.Length);

    /// <summary>Otherwise the second sequence waits until the first has given an item.</summary>
    static bool OpensBoth => (SB.Traits & Traits.OpensQuietly) != 0;

    public void Open(Reading reading)
    {
        first.Sequence.Open(Reading.Enumerated);
        if (OpensBoth) second.Sequence.Open(Reading.Enumerated);
    }

    public bool TryGet(int position, out R item)
    {
        if (IsDense)
        {
            first.Sequence.TryGet(position, out A a);
            second.Sequence.TryGet(position, out B b);
            item = selector(a, b);
            return true;
        }
        if (!first.MoveNext()) return Plainly.None(out item);
        if (!OpensBoth && !hasOpenedSecond) second.Sequence.Open(Reading.Enumerated);
        hasOpenedSecond = true;
        if (!second.MoveNext()) return Plainly.None(out item);
        item = selector(first.Current, second.Current);
        return true;
    }

    /// <summary>.NET reads one more item of the first sequence before it finds that the second has ended.</summary>
    public void End()
    {
        int length = Length;
        if (length == first.Sequence.Length) first.Sequence.End();
        else if (first.Sequence.TryGet(length, out _)) second.Sequence.End();
    }

    public void Dispose()
    {
        if (OpensBoth || hasOpenedSecond) second.Dispose();
        first.Dispose();
    }
}
