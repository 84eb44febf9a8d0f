namespace Hybridizer.Runtime.CUDAImports;

/// <summary>CUDA's <c>int2</c>, with operators that work on each component.</summary>
[IntrinsicType("int2")]
public struct int2(int xx, int yy)
{
    public int x = xx, y = yy;

    public int2(int2 other) : this(other.x, other.y) { }
    public int2(int all) : this(all, all) { }
    public static int2 make_int2(int xx, int yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static int2 operator -(int2 a) => new(-a.x, -a.y);
    public static int2 operator +(int2 a, int2 b) => new(a.x + b.x, a.y + b.y);
    public static int2 operator +(int2 a, int b) => a + new int2(b);
    public static int2 operator +(int a, int2 b) => new int2(a) + b;
    public static int2 operator -(int2 a, int2 b) => new(a.x - b.x, a.y - b.y);
    public static int2 operator -(int2 a, int b) => a - new int2(b);
    public static int2 operator -(int a, int2 b) => new int2(a) - b;
    public static int2 operator *(int2 a, int2 b) => new(a.x * b.x, a.y * b.y);
    public static int2 operator *(int2 a, int b) => a * new int2(b);
    public static int2 operator *(int a, int2 b) => new int2(a) * b;
    public static int2 operator /(int2 a, int2 b) => new(a.x / b.x, a.y / b.y);
    public static int2 operator /(int2 a, int b) => a / new int2(b);
    public static int2 operator /(int a, int2 b) => new int2(a) / b;
    public static int2 operator &(int2 a, int2 b) => new(a.x & b.x, a.y & b.y);
    public static int2 operator &(int2 a, int b) => a & new int2(b);
    public static int2 operator &(int a, int2 b) => new int2(a) & b;
    public static int2 operator |(int2 a, int2 b) => new(a.x | b.x, a.y | b.y);
    public static int2 operator |(int2 a, int b) => a | new int2(b);
    public static int2 operator |(int a, int2 b) => new int2(a) | b;
    public static int2 operator ^(int2 a, int2 b) => new(a.x ^ b.x, a.y ^ b.y);
    public static int2 operator ^(int2 a, int b) => a ^ new int2(b);
    public static int2 operator ^(int a, int2 b) => new int2(a) ^ b;
}

/// <summary>CUDA's <c>int3</c>, with operators that work on each component.</summary>
[IntrinsicType("int3")]
public struct int3(int xx, int yy, int zz)
{
    public int x = xx, y = yy, z = zz;

    public int3(int3 other) : this(other.x, other.y, other.z) { }
    public int3(int all) : this(all, all, all) { }
    public static int3 make_int3(int xx, int yy, int zz) => new(xx, yy, zz);
    public override readonly string ToString() => $"({x}, {y}, {z})";

    public static int3 operator -(int3 a) => new(-a.x, -a.y, -a.z);
    public static int3 operator +(int3 a, int3 b) => new(a.x + b.x, a.y + b.y, a.z + b.z);
    public static int3 operator +(int3 a, int b) => a + new int3(b);
    public static int3 operator +(int a, int3 b) => new int3(a) + b;
    public static int3 operator -(int3 a, int3 b) => new(a.x - b.x, a.y - b.y, a.z - b.z);
    public static int3 operator -(int3 a, int b) => a - new int3(b);
    public static int3 operator -(int a, int3 b) => new int3(a) - b;
    public static int3 operator *(int3 a, int3 b) => new(a.x * b.x, a.y * b.y, a.z * b.z);
    public static int3 operator *(int3 a, int b) => a * new int3(b);
    public static int3 operator *(int a, int3 b) => new int3(a) * b;
    public static int3 operator /(int3 a, int3 b) => new(a.x / b.x, a.y / b.y, a.z / b.z);
    public static int3 operator /(int3 a, int b) => a / new int3(b);
    public static int3 operator /(int a, int3 b) => new int3(a) / b;
    public static int3 operator &(int3 a, int3 b) => new(a.x & b.x, a.y & b.y, a.z & b.z);
    public static int3 operator &(int3 a, int b) => a & new int3(b);
    public static int3 operator &(int a, int3 b) => new int3(a) & b;
    public static int3 operator |(int3 a, int3 b) => new(a.x | b.x, a.y | b.y, a.z | b.z);
    public static int3 operator |(int3 a, int b) => a | new int3(b);
    public static int3 operator |(int a, int3 b) => new int3(a) | b;
    public static int3 operator ^(int3 a, int3 b) => new(a.x ^ b.x, a.y ^ b.y, a.z ^ b.z);
    public static int3 operator ^(int3 a, int b) => a ^ new int3(b);
    public static int3 operator ^(int a, int3 b) => new int3(a) ^ b;
}

/// <summary>CUDA's <c>int4</c>, with operators that work on each component.</summary>
[IntrinsicType("int4")]
public struct int4(int xx, int yy, int zz, int ww)
{
    public int x = xx, y = yy, z = zz, w = ww;

    public int4(int4 other) : this(other.x, other.y, other.z, other.w) { }
    public int4(int all) : this(all, all, all, all) { }
    public static int4 make_int4(int xx, int yy, int zz, int ww) => new(xx, yy, zz, ww);
    public override readonly string ToString() => $"({x}, {y}, {z}, {w})";

    public static int4 operator -(int4 a) => new(-a.x, -a.y, -a.z, -a.w);
    public static int4 operator +(int4 a, int4 b) => new(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
    public static int4 operator +(int4 a, int b) => a + new int4(b);
    public static int4 operator +(int a, int4 b) => new int4(a) + b;
    public static int4 operator -(int4 a, int4 b) => new(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
    public static int4 operator -(int4 a, int b) => a - new int4(b);
    public static int4 operator -(int a, int4 b) => new int4(a) - b;
    public static int4 operator *(int4 a, int4 b) => new(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w);
    public static int4 operator *(int4 a, int b) => a * new int4(b);
    public static int4 operator *(int a, int4 b) => new int4(a) * b;
    public static int4 operator /(int4 a, int4 b) => new(a.x / b.x, a.y / b.y, a.z / b.z, a.w / b.w);
    public static int4 operator /(int4 a, int b) => a / new int4(b);
    public static int4 operator /(int a, int4 b) => new int4(a) / b;
    public static int4 operator &(int4 a, int4 b) => new(a.x & b.x, a.y & b.y, a.z & b.z, a.w & b.w);
    public static int4 operator &(int4 a, int b) => a & new int4(b);
    public static int4 operator &(int a, int4 b) => new int4(a) & b;
    public static int4 operator |(int4 a, int4 b) => new(a.x | b.x, a.y | b.y, a.z | b.z, a.w | b.w);
    public static int4 operator |(int4 a, int b) => a | new int4(b);
    public static int4 operator |(int a, int4 b) => new int4(a) | b;
    public static int4 operator ^(int4 a, int4 b) => new(a.x ^ b.x, a.y ^ b.y, a.z ^ b.z, a.w ^ b.w);
    public static int4 operator ^(int4 a, int b) => a ^ new int4(b);
    public static int4 operator ^(int a, int4 b) => new int4(a) ^ b;
}

/// <summary>CUDA's <c>uint2</c>, with operators that work on each component.</summary>
[IntrinsicType("uint2")]
public struct uint2(uint xx, uint yy)
{
    public uint x = xx, y = yy;

    public uint2(uint2 other) : this(other.x, other.y) { }
    public uint2(uint all) : this(all, all) { }
    public static uint2 make_uint2(uint xx, uint yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static uint2 operator +(uint2 a, uint2 b) => new(a.x + b.x, a.y + b.y);
    public static uint2 operator +(uint2 a, uint b) => a + new uint2(b);
    public static uint2 operator +(uint a, uint2 b) => new uint2(a) + b;
    public static uint2 operator -(uint2 a, uint2 b) => new(a.x - b.x, a.y - b.y);
    public static uint2 operator -(uint2 a, uint b) => a - new uint2(b);
    public static uint2 operator -(uint a, uint2 b) => new uint2(a) - b;
    public static uint2 operator *(uint2 a, uint2 b) => new(a.x * b.x, a.y * b.y);
    public static uint2 operator *(uint2 a, uint b) => a * new uint2(b);
    public static uint2 operator *(uint a, uint2 b) => new uint2(a) * b;
    public static uint2 operator /(uint2 a, uint2 b) => new(a.x / b.x, a.y / b.y);
    public static uint2 operator /(uint2 a, uint b) => a / new uint2(b);
    public static uint2 operator /(uint a, uint2 b) => new uint2(a) / b;
    public static uint2 operator &(uint2 a, uint2 b) => new(a.x & b.x, a.y & b.y);
    public static uint2 operator &(uint2 a, uint b) => a & new uint2(b);
    public static uint2 operator &(uint a, uint2 b) => new uint2(a) & b;
    public static uint2 operator |(uint2 a, uint2 b) => new(a.x | b.x, a.y | b.y);
    public static uint2 operator |(uint2 a, uint b) => a | new uint2(b);
    public static uint2 operator |(uint a, uint2 b) => new uint2(a) | b;
    public static uint2 operator ^(uint2 a, uint2 b) => new(a.x ^ b.x, a.y ^ b.y);
    public static uint2 operator ^(uint2 a, uint b) => a ^ new uint2(b);
    public static uint2 operator ^(uint a, uint2 b) => new uint2(a) ^ b;
}

/// <summary>CUDA's <c>uint3</c>, with operators that work on each component.</summary>
[IntrinsicType("uint3")]
public struct uint3(uint xx, uint yy, uint zz)
{
    public uint x = xx, y = yy, z = zz;

    public uint3(uint3 other) : this(other.x, other.y, other.z) { }
    public uint3(uint all) : this(all, all, all) { }
    public static uint3 make_uint3(uint xx, uint yy, uint zz) => new(xx, yy, zz);
    public override readonly string ToString() => $"({x}, {y}, {z})";

    public static uint3 operator +(uint3 a, uint3 b) => new(a.x + b.x, a.y + b.y, a.z + b.z);
    public static uint3 operator +(uint3 a, uint b) => a + new uint3(b);
    public static uint3 operator +(uint a, uint3 b) => new uint3(a) + b;
    public static uint3 operator -(uint3 a, uint3 b) => new(a.x - b.x, a.y - b.y, a.z - b.z);
    public static uint3 operator -(uint3 a, uint b) => a - new uint3(b);
    public static uint3 operator -(uint a, uint3 b) => new uint3(a) - b;
    public static uint3 operator *(uint3 a, uint3 b) => new(a.x * b.x, a.y * b.y, a.z * b.z);
    public static uint3 operator *(uint3 a, uint b) => a * new uint3(b);
    public static uint3 operator *(uint a, uint3 b) => new uint3(a) * b;
    public static uint3 operator /(uint3 a, uint3 b) => new(a.x / b.x, a.y / b.y, a.z / b.z);
    public static uint3 operator /(uint3 a, uint b) => a / new uint3(b);
    public static uint3 operator /(uint a, uint3 b) => new uint3(a) / b;
    public static uint3 operator &(uint3 a, uint3 b) => new(a.x & b.x, a.y & b.y, a.z & b.z);
    public static uint3 operator &(uint3 a, uint b) => a & new uint3(b);
    public static uint3 operator &(uint a, uint3 b) => new uint3(a) & b;
    public static uint3 operator |(uint3 a, uint3 b) => new(a.x | b.x, a.y | b.y, a.z | b.z);
    public static uint3 operator |(uint3 a, uint b) => a | new uint3(b);
    public static uint3 operator |(uint a, uint3 b) => new uint3(a) | b;
    public static uint3 operator ^(uint3 a, uint3 b) => new(a.x ^ b.x, a.y ^ b.y, a.z ^ b.z);
    public static uint3 operator ^(uint3 a, uint b) => a ^ new uint3(b);
    public static uint3 operator ^(uint a, uint3 b) => new uint3(a) ^ b;
}

/// <summary>CUDA's <c>uint4</c>, with operators that work on each component.</summary>
[IntrinsicType("uint4")]
public struct uint4(uint xx, uint yy, uint zz, uint ww)
{
    public uint x = xx, y = yy, z = zz, w = ww;

    public uint4(uint4 other) : this(other.x, other.y, other.z, other.w) { }
    public uint4(uint all) : this(all, all, all, all) { }
    public static uint4 make_uint4(uint xx, uint yy, uint zz, uint ww) => new(xx, yy, zz, ww);
    public override readonly string ToString() => $"({x}, {y}, {z}, {w})";

    public static uint4 operator +(uint4 a, uint4 b) => new(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
    public static uint4 operator +(uint4 a, uint b) => a + new uint4(b);
    public static uint4 operator +(uint a, uint4 b) => new uint4(a) + b;
    public static uint4 operator -(uint4 a, uint4 b) => new(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
    public static uint4 operator -(uint4 a, uint b) => a - new uint4(b);
    public static uint4 operator -(uint a, uint4 b) => new uint4(a) - b;
    public static uint4 operator *(uint4 a, uint4 b) => new(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w);
    public static uint4 operator *(uint4 a, uint b) => a * new uint4(b);
    public static uint4 operator *(uint a, uint4 b) => new uint4(a) * b;
    public static uint4 operator /(uint4 a, uint4 b) => new(a.x / b.x, a.y / b.y, a.z / b.z, a.w / b.w);
    public static uint4 operator /(uint4 a, uint b) => a / new uint4(b);
    public static uint4 operator /(uint a, uint4 b) => new uint4(a) / b;
    public static uint4 operator &(uint4 a, uint4 b) => new(a.x & b.x, a.y & b.y, a.z & b.z, a.w & b.w);
    public static uint4 operator &(uint4 a, uint b) => a & new uint4(b);
    public static uint4 operator &(uint a, uint4 b) => new uint4(a) & b;
    public static uint4 operator |(uint4 a, uint4 b) => new(a.x | b.x, a.y | b.y, a.z | b.z, a.w | b.w);
    public static uint4 operator |(uint4 a, uint b) => a | new uint4(b);
    public static uint4 operator |(uint a, uint4 b) => new uint4(a) | b;
    public static uint4 operator ^(uint4 a, uint4 b) => new(a.x ^ b.x, a.y ^ b.y, a.z ^ b.z, a.w ^ b.w);
    public static uint4 operator ^(uint4 a, uint b) => a ^ new uint4(b);
    public static uint4 operator ^(uint a, uint4 b) => new uint4(a) ^ b;
}

/// <summary>CUDA's <c>longlong2</c>, with operators that work on each component.</summary>
[IntrinsicType("longlong2")]
public struct long2(long xx, long yy)
{
    public long x = xx, y = yy;

    public long2(long2 other) : this(other.x, other.y) { }
    public long2(long all) : this(all, all) { }
    public static long2 make_long2(long xx, long yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static long2 operator -(long2 a) => new(-a.x, -a.y);
    public static long2 operator +(long2 a, long2 b) => new(a.x + b.x, a.y + b.y);
    public static long2 operator +(long2 a, long b) => a + new long2(b);
    public static long2 operator +(long a, long2 b) => new long2(a) + b;
    public static long2 operator -(long2 a, long2 b) => new(a.x - b.x, a.y - b.y);
    public static long2 operator -(long2 a, long b) => a - new long2(b);
    public static long2 operator -(long a, long2 b) => new long2(a) - b;
    public static long2 operator *(long2 a, long2 b) => new(a.x * b.x, a.y * b.y);
    public static long2 operator *(long2 a, long b) => a * new long2(b);
    public static long2 operator *(long a, long2 b) => new long2(a) * b;
    public static long2 operator /(long2 a, long2 b) => new(a.x / b.x, a.y / b.y);
    public static long2 operator /(long2 a, long b) => a / new long2(b);
    public static long2 operator /(long a, long2 b) => new long2(a) / b;
    public static long2 operator &(long2 a, long2 b) => new(a.x & b.x, a.y & b.y);
    public static long2 operator &(long2 a, long b) => a & new long2(b);
    public static long2 operator &(long a, long2 b) => new long2(a) & b;
    public static long2 operator |(long2 a, long2 b) => new(a.x | b.x, a.y | b.y);
    public static long2 operator |(long2 a, long b) => a | new long2(b);
    public static long2 operator |(long a, long2 b) => new long2(a) | b;
    public static long2 operator ^(long2 a, long2 b) => new(a.x ^ b.x, a.y ^ b.y);
    public static long2 operator ^(long2 a, long b) => a ^ new long2(b);
    public static long2 operator ^(long a, long2 b) => new long2(a) ^ b;
}

/// <summary>CUDA's <c>ulonglong2</c>, with operators that work on each component.</summary>
[IntrinsicType("ulonglong2")]
public struct ulong2(ulong xx, ulong yy)
{
    public ulong x = xx, y = yy;

    public ulong2(ulong2 other) : this(other.x, other.y) { }
    public ulong2(ulong all) : this(all, all) { }
    public static ulong2 make_ulong2(ulong xx, ulong yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static ulong2 operator +(ulong2 a, ulong2 b) => new(a.x + b.x, a.y + b.y);
    public static ulong2 operator +(ulong2 a, ulong b) => a + new ulong2(b);
    public static ulong2 operator +(ulong a, ulong2 b) => new ulong2(a) + b;
    public static ulong2 operator -(ulong2 a, ulong2 b) => new(a.x - b.x, a.y - b.y);
    public static ulong2 operator -(ulong2 a, ulong b) => a - new ulong2(b);
    public static ulong2 operator -(ulong a, ulong2 b) => new ulong2(a) - b;
    public static ulong2 operator *(ulong2 a, ulong2 b) => new(a.x * b.x, a.y * b.y);
    public static ulong2 operator *(ulong2 a, ulong b) => a * new ulong2(b);
    public static ulong2 operator *(ulong a, ulong2 b) => new ulong2(a) * b;
    public static ulong2 operator /(ulong2 a, ulong2 b) => new(a.x / b.x, a.y / b.y);
    public static ulong2 operator /(ulong2 a, ulong b) => a / new ulong2(b);
    public static ulong2 operator /(ulong a, ulong2 b) => new ulong2(a) / b;
    public static ulong2 operator &(ulong2 a, ulong2 b) => new(a.x & b.x, a.y & b.y);
    public static ulong2 operator &(ulong2 a, ulong b) => a & new ulong2(b);
    public static ulong2 operator &(ulong a, ulong2 b) => new ulong2(a) & b;
    public static ulong2 operator |(ulong2 a, ulong2 b) => new(a.x | b.x, a.y | b.y);
    public static ulong2 operator |(ulong2 a, ulong b) => a | new ulong2(b);
    public static ulong2 operator |(ulong a, ulong2 b) => new ulong2(a) | b;
    public static ulong2 operator ^(ulong2 a, ulong2 b) => new(a.x ^ b.x, a.y ^ b.y);
    public static ulong2 operator ^(ulong2 a, ulong b) => a ^ new ulong2(b);
    public static ulong2 operator ^(ulong a, ulong2 b) => new ulong2(a) ^ b;
}
