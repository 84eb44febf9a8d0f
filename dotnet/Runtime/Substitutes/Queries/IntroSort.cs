using System.Numerics;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>
/// Leaves keys and items in the very order that .NET's unstable sort does: a quicksort with the median of three for its
/// pivot, an insertion sort for up to 16 keys, and a heapsort below twice the depth that a balanced split would reach.
/// </summary>
/// <remarks>
/// All parts of one depth are partitioned at once. A partition swaps the n-th key at which its upward scan stops with the
/// n-th at which its downward scan does, until the two cross. So each key finds its partner by counting stops.
/// </remarks>
/// <param name="keys">What is sorted.</param>
/// <param name="items">Empty if there are none.</param>
/// <param name="comparer">The order.</param>
/// <param name="isComparable">Whether .NET would take its variant for <c>IComparable</c>, which differs for nulls.</param>
internal readonly ref struct IntroSort<K, I, C>(Span<K> keys, Span<I> items, C comparer, bool isComparable)
    where C : IComparer<K>
{
    const int MaxShortLength = 16;

    readonly Span<K> keys = keys;
    readonly Span<I> items = items;

    readonly record struct Part(int First, int Last)
    {
        public bool IsLong => Last - First >= MaxShortLength;
    }

    /// <summary>Where the scans stop. Those of the downward scans count from <paramref name="length"/> on.</summary>
    readonly struct Stops(int length)
    {
        public readonly Marks Marks = new(2 * length);
        /// <summary>The positions of all the stops, in order.</summary>
        public readonly int[] Positions = Spread.Buffer<int>(2 * length);
    }

    public void Run()
    {
        int length = keys.Length;
        Part[] parts = Spread.Buffer<Part>(length);
        int[] pivots = Spread.Buffer<int>(length), deepest = new int[1];
        var stops = new Stops(length);
        // At first there is one part, with a pivot beyond its end.
        for (int depth = 0; ; depth++)
        {
            for (int i = 0; i < length; i++)
            {
                Spread.Loop();
                Part part = depth == 0 ? new(0, length) : parts[i];
                if (i != part.First || !(depth == 0 || part.IsLong)) continue;
                int pivot = pivots[i] = depth == 0 ? length : PlacePivot(part, stops);
                for (int side = 0; side < 2; side++)
                    if (Begin(Side(part, pivot, side == 0), depth) && deepest[0] <= depth)
                        CUDAIntrinsics.atomicExch(ref deepest[0], depth + 1);
            }
            if (deepest[0] <= depth) return;
            for (int i = 0; i < length; i++)
            {
                Spread.Loop();
                Part part = depth == 0 ? new(0, length) : parts[i];
                if (depth == 0 || part.IsLong)
                    part = i == pivots[part.First] ? new(i, i) : Side(part, pivots[part.First], i < pivots[part.First]);
                parts[i] = part;
                MarkStops(part, i, stops.Marks);
            }
            Partition(parts, stops);
        }
    }

    public void Swap(int one, int other)
    {
        (keys[one], keys[other]) = (keys[other], keys[one]);
        if (!items.IsEmpty) (items[one], items[other]) = (items[other], items[one]);
    }

    static Part Side(Part part, int pivot, bool isLower) => isLower ? new(part.First, pivot - 1) : new(pivot + 1, part.Last);

    bool IsLess(int one, int other) => isComparable && keys[one] == null || comparer.Compare(keys[one], keys[other]) < 0;

    bool IsGreater(int one, int other) => !(isComparable && keys[one] == null) && comparer.Compare(keys[one], keys[other]) > 0;

    bool Precedes(int one, int other) => isComparable ? IsGreater(other, one) : IsLess(one, other);

    /// <summary>Sorts a part on this thread, or else puts its pivot next to its end and gives true.</summary>
    bool Begin(Part part, int depth)
    {
        var (first, last) = part;
        if (part.IsLong && depth == 2 * (BitOperations.Log2((uint)keys.Length) + 1))
        {
            HeapSort(first, last - first + 1);
            return false;
        }
        if (part.IsLong || last - first is 1 or 2)
        {
            int middle = first + (last - first) / 2;
            // With two keys, the middle is the first.
            for (int step = middle == first ? 2 : 0; step < 3; step++)
            {
                int one = step < 2 ? first : middle, other = step == 0 ? middle : last;
                if (IsGreater(one, other)) Swap(one, other);
            }
            if (part.IsLong) Swap(middle, last - 1);
            return part.IsLong;
        }
        for (int next = first + 1; next <= last; next++)
            for (int at = next; at > first && IsLess(at, at - 1); at--) Swap(at, at - 1);
        return false;
    }

    void MarkStops(Part part, int position, Marks marks)
    {
        int pivot = part.Last - 1;
        // The variant for IComparable never scans past the ends.
        bool up = part.IsLong && position > part.First && (isComparable && position == pivot || !IsLess(position, pivot));
        bool down = part.IsLong && position < pivot && (isComparable && position == part.First || !Precedes(pivot, position));
        marks.Set(position, up);
        marks.Set(keys.Length + position, down);
    }

    void Partition(Part[] parts, Stops stops)
    {
        var (length, marks) = (keys.Length, stops.Marks);
        marks.Scan();
        for (int i = 0; i < 2 * length; i++)
        {
            Spread.Loop();
            if (marks.IsSet(i)) stops.Positions[marks.Before(i)] = i < length ? i : i - length;
        }
        for (int i = 0; i < length; i++)
        {
            Spread.Loop();
            if (!marks.IsSet(i)) continue;
            var (first, last) = parts[i];
            int partner = marks.Before(length + last) - 1 - (marks.Before(i) - marks.Before(first));
            if (partner >= marks.Before(length + first) && stops.Positions[partner] > i) Swap(i, stops.Positions[partner]);
        }
    }

    /// <summary>Moves the pivot of a part that has been partitioned to where the upward scan has ended, and gives that.</summary>
    int PlacePivot(Part part, Stops stops)
    {
        var (marks, positions) = (stops.Marks, stops.Positions);
        int firstUp = marks.Before(part.First), ups = marks.Before(part.Last + 1) - firstUp;
        int firstDown = marks.Before(keys.Length + part.Last) - 1;
        int downs = firstDown + 1 - marks.Before(keys.Length + part.First);
        if (ups == 0 || downs == 0) Sorts.ThrowInconsistent();
        int swaps = 0;
        for (int most = Math.Min(ups, downs); swaps < most;)
        {
            int middle = swaps + most >>> 1;
            (swaps, most) = positions[firstUp + middle] < positions[firstDown - middle] ? (middle + 1, most) : (swaps, middle);
        }
        int end = Math.Min(swaps < ups ? positions[firstUp + swaps] : int.MaxValue,
            swaps > 0 ? positions[firstDown - swaps + 1] : int.MaxValue);
        Swap(end, part.Last - 1);
        return end;
    }

    void HeapSort(int first, int count)
    {
        // The nodes count from 1. The first turns build the heap, and each later one takes its root.
        for (int unbuilt = count / 2, origin = first - 1; count > 1;)
        {
            int node = Math.Max(unbuilt--, 1);
            if (unbuilt < 0) Swap(first, origin + count--);
            for (int child; node <= count / 2; node = child)
            {
                child = 2 * node < count && IsLess(origin + 2 * node, origin + 2 * node + 1) ? 2 * node + 1 : 2 * node;
                if (!Precedes(origin + node, origin + child)) break;
                Swap(origin + node, origin + child);
            }
        }
    }
}
