using System.Collections;
using System.Collections.Concurrent;
using System.Numerics;
using System.Runtime.CompilerServices;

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

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static IEnumerable<T> ItemsOf<T>(Partitioner<T> source)
    {
        if (source is null) throw new ArgumentNullException(nameof(source));
        if (source is Holder<T> own) return own.Items;
        if (!source.SupportsDynamicPartitions) throw new InvalidOperationException("The Partitioner used here must support dynamic partitioning.");
        return source.GetDynamicPartitions();
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static Holder<T> Holding<T>(IEnumerable<T> source) => new(source ?? throw new ArgumentNullException(nameof(source)));

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static TIndex UsualSize<TIndex>(TIndex from, TIndex to) where TIndex : IBinaryInteger<TIndex> =>
        TIndex.CreateTruncating((Tasks.Count(from, to) - 1) / (uint)(LoopIntrinsics.IsForGpu ? RangesOnGpu : RangesOnCpu) + 1);

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static Holder<Tuple<TIndex, TIndex>> InRanges<TIndex>(TIndex from, TIndex toExclusive, TIndex rangeSize) where TIndex : IBinaryInteger<TIndex>
    {
        if (toExclusive <= from) throw new ArgumentOutOfRangeException(nameof(toExclusive));
        if (rangeSize <= TIndex.Zero) throw new ArgumentOutOfRangeException(nameof(rangeSize));
        ulong last = (Tasks.Count(from, toExclusive) - 1) / ulong.CreateTruncating(rangeSize);
        if (last >= int.MaxValue) throw new NotSupportedException("A kernel's partitioner has at most 2,147,483,647 ranges; make them longer.");
        return new(new Ranges<TIndex>(from, toExclusive, rangeSize, (int)last + 1));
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

    /// <summary>Only <see cref="Items{T}"/> sees it, and takes no more than the count and the items.</summary>
    sealed class Ranges<TIndex>(TIndex from, TIndex to, TIndex size, int count) : IList<Tuple<TIndex, TIndex>> where TIndex : IBinaryInteger<TIndex>
    {
        public int Count => count;

        public bool IsReadOnly => true;

        public Tuple<TIndex, TIndex> this[int index]
        {
            [MethodImpl(MethodImplOptions.AggressiveInlining)]
            get
            {
                TIndex start = from + TIndex.CreateTruncating(index) * size;
                return new(start, index == count - 1 ? to : start + size);
            }
            set => throw new NotSupportedException();
        }

        public IEnumerator<Tuple<TIndex, TIndex>> GetEnumerator() => throw new NotSupportedException();
        IEnumerator IEnumerable.GetEnumerator() => throw new NotSupportedException();
        public int IndexOf(Tuple<TIndex, TIndex> item) => throw new NotSupportedException();
        public bool Contains(Tuple<TIndex, TIndex> item) => throw new NotSupportedException();
        public void CopyTo(Tuple<TIndex, TIndex>[] array, int arrayIndex) => throw new NotSupportedException();
        public void Add(Tuple<TIndex, TIndex> item) => throw new NotSupportedException();
        public void Insert(int index, Tuple<TIndex, TIndex> item) => throw new NotSupportedException();
        public bool Remove(Tuple<TIndex, TIndex> item) => throw new NotSupportedException();
        public void RemoveAt(int index) => throw new NotSupportedException();
        public void Clear() => throw new NotSupportedException();
    }
}
