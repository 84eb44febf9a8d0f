namespace Hybridizer.Runtime.CUDAImports.Substitutes.Linq;

/// <summary>Numbers distinct keys in the order in which they are added. Unlike a dictionary, it takes null as a key.</summary>
internal struct KeyTable<K>(IEqualityComparer<K>? comparer)
{
    Buffer<(K Key, int Hash)> entries = new(int.MaxValue);

    /// <summary>One more than an entry's number, or 0. A key is in the first free bucket from that of its hash, and half are free.</summary>
    int[] buckets = new int[32];

    public readonly int Count => entries.Count;

    public readonly K this[int number] => entries[number].Key;

    /// <summary>The key's number, or -1.</summary>
    public readonly int Find(K key) => buckets[BucketOf(key, Comparisons.Hash(key, comparer))] - 1;

    /// <summary>Gives the key's number, and says whether it is new.</summary>
    public bool Add(K key, out int number)
    {
        int hash = Comparisons.Hash(key, comparer), bucket = BucketOf(key, hash);
        number = buckets[bucket] - 1;
        if (number >= 0) return false;
        number = Count;
        entries.Add((key, hash));
        buckets[bucket] = Count;
        if (Count > buckets.Length / 2) buckets = Spread(entries, 2 * buckets.Length);
        return true;
    }

    readonly int BucketOf(K key, int hash)
    {
        int bucket = Home(hash, buckets.Length);
        for (; buckets[bucket] != 0; bucket = (bucket + 1) & (buckets.Length - 1))
        {
            (K other, int otherHash) = entries[buckets[bucket] - 1];
            if (otherHash == hash && Comparisons.AreEqual(other, key, comparer)) break;
        }
        return bucket;
    }

    /// <summary>Fibonacci hashing, since the hash of a number is often the number itself.</summary>
    static int Home(int hash, int bucketCount) => (int)((uint)hash * 0x9E3779B9u * (ulong)(uint)bucketCount >> 32);

    [HybNoInline]
    static int[] Spread(Buffer<(K Key, int Hash)> entries, int bucketCount)
    {
        var buckets = new int[bucketCount];
        for (int number = 0; number < entries.Count; number++)
        {
            int bucket = Home(entries[number].Hash, bucketCount);
            while (buckets[bucket] != 0) bucket = (bucket + 1) & (bucketCount - 1);
            buckets[bucket] = number + 1;
        }
        return buckets;
    }
}
