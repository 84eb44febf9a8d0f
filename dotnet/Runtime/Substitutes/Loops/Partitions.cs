using System.Collections.Concurrent;
using System.Numerics;
using Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>A partitioner that a kernel makes only holds its items. <c>Parallel.ForEach</c> divides them as it does any others.</summary>
[SubstituteFor("System.Collections.Concurrent.Partitioner")]
internal static class Partitions
{
    /// <summary>The compiler can share out a loop over one range, but not what each range sets up and merges.</summary>
    const int RangesOnGpu = 8192, RangesOnCpu = 256;

    public static OrderablePartitioner<T> Create<T>(IEnumerable<T> source) => Holding(source);

    public static OrderablePartitioner<T> Create<T>(IEnumerable<T> source, EnumerablePartitionerOptions partitionerOptions) => Holding(source);

    public static OrderablePartitioner<T> Create<T>(IList<T> list, bool loadBalance) => Holding(list);

    public static OrderablePartitioner<T> Create<T>(T[] array, bool loadBalance) => Holding(array);

    public static OrderablePartitioner<Tuple<int, int>> Create(int fromInclusive, int toExclusive) =>
        InRanges(fromInclusive, toExclusive, UsualSize(fromInclusive, toExclusive));

    public static OrderablePartitioner<Tuple<long, long>> Create(long fromInclusive, long toExclusive) =>
        InRanges(fromInclusive, toExclusive, UsualSize(fromInclusive, toExclusive));

    public static OrderablePartitioner<Tuple<int, int>> Create(int fromInclusive, int toExclusive, int rangeSize) =>
        InRanges(fromInclusive, toExclusive, rangeSize);

    public static OrderablePartitioner<Tuple<long, long>> Create(long fromInclusive, long toExclusive, long rangeSize) =>
        InRanges(fromInclusive, toExclusive, rangeSize);

    public static IEnumerable<T> ItemsOf<T>(Partitioner<T> source)
    {
        if (source is null) throw new ArgumentNullException(nameof(source));
        if (source is Holder<T> own) return own.Items;
        if (!source.SupportsDynamicPartitions) throw new InvalidOperationException("The Partitioner used here must support dynamic partitioning.");
        return source.GetDynamicPartitions();
    }

    static Holder<T> Holding<T>(IEnumerable<T> source) => new(source ?? throw new ArgumentNullException(nameof(source)));

    static TIndex UsualSize<TIndex>(TIndex from, TIndex to) where TIndex : IBinaryInteger<TIndex> =>
        TIndex.CreateTruncating((Tasks.Count(from, to) - 1) / (uint)(LoopIntrinsics.IsForGpu ? RangesOnGpu : RangesOnCpu) + 1);

    static Holder<Tuple<TIndex, TIndex>> InRanges<TIndex>(TIndex from, TIndex toExclusive, TIndex rangeSize) where TIndex : IBinaryInteger<TIndex>
    {
        if (toExclusive <= from) throw new ArgumentOutOfRangeException(nameof(toExclusive));
        if (rangeSize <= TIndex.Zero) throw new ArgumentOutOfRangeException(nameof(rangeSize));
        ulong last = (Tasks.Count(from, toExclusive) - 1) / ulong.CreateTruncating(rangeSize);
        if (last >= int.MaxValue) throw new NotSupportedException("A kernel's partitioner has at most 2,147,483,647 ranges; make them longer.");
        return new(new Chain<Ranges<TIndex>, Tuple<TIndex, TIndex>>(new(from, toExclusive, rangeSize, (int)last + 1)));
    }

    sealed class Holder<T>(IEnumerable<T> items) : OrderablePartitioner<T>(true, true, true)
    {
        public IEnumerable<T> Items => items;

        public override bool SupportsDynamicPartitions => true;

        public override IList<IEnumerator<KeyValuePair<long, T>>> GetOrderablePartitions(int partitionCount) => throw OnlyForLoops();

        public override IList<IEnumerator<T>> GetPartitions(int partitionCount) => throw OnlyForLoops();

        public override IEnumerable<KeyValuePair<long, T>> GetOrderableDynamicPartitions() => throw OnlyForLoops();

        public override IEnumerable<T> GetDynamicPartitions() => throw OnlyForLoops();

        static NotSupportedException OnlyForLoops() => new("A partitioner that a kernel makes can only be given to Parallel.ForEach.");
    }

    readonly struct Ranges<TIndex>(TIndex from, TIndex to, TIndex size, int count) : ISequence<Ranges<TIndex>, Tuple<TIndex, TIndex>>
        where TIndex : IBinaryInteger<TIndex>
    {
        public static bool IsDense => true;

        public static Traits Traits => Traits.AnyList;

        public int Length => count;

        public void Open(Reading reading) { }

        public bool TryGet(int position, out Tuple<TIndex, TIndex> item)
        {
            TIndex start = from + TIndex.CreateTruncating(position) * size;
            item = new(start, position == count - 1 ? to : start + size);
            return true;
        }

        public void End() { }

        public void Dispose() { }
    }
}
