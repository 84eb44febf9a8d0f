namespace Hybridizer.Runtime.CUDAImports;

/// <summary>CUDA's <c>char2</c>, with operators that work on each component.</summary>
[IntrinsicType("char2")]
public struct char2(sbyte xx, sbyte yy)
{
    public sbyte x = xx, y = yy;

    public char2(char2 other) : this(other.x, other.y) { }
    public char2(sbyte all) : this(all, all) { }
    public static char2 make_char2(sbyte xx, sbyte yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static char2 operator -(char2 a) => new((sbyte)(-a.x), (sbyte)(-a.y));
    public static char2 operator +(char2 a, char2 b) => new((sbyte)(a.x + b.x), (sbyte)(a.y + b.y));
    public static char2 operator +(char2 a, sbyte b) => a + new char2(b);
    public static char2 operator +(sbyte a, char2 b) => new char2(a) + b;
    public static char2 operator -(char2 a, char2 b) => new((sbyte)(a.x - b.x), (sbyte)(a.y - b.y));
    public static char2 operator -(char2 a, sbyte b) => a - new char2(b);
    public static char2 operator -(sbyte a, char2 b) => new char2(a) - b;
    public static char2 operator *(char2 a, char2 b) => new((sbyte)(a.x * b.x), (sbyte)(a.y * b.y));
    public static char2 operator *(char2 a, sbyte b) => a * new char2(b);
    public static char2 operator *(sbyte a, char2 b) => new char2(a) * b;
    public static char2 operator /(char2 a, char2 b) => new((sbyte)(a.x / b.x), (sbyte)(a.y / b.y));
    public static char2 operator /(char2 a, sbyte b) => a / new char2(b);
    public static char2 operator /(sbyte a, char2 b) => new char2(a) / b;
}

/// <summary>CUDA's <c>char3</c>, with operators that work on each component.</summary>
[IntrinsicType("char3")]
public struct char3(sbyte xx, sbyte yy, sbyte zz)
{
    public sbyte x = xx, y = yy, z = zz;

    public char3(char3 other) : this(other.x, other.y, other.z) { }
    public char3(sbyte all) : this(all, all, all) { }
    public static char3 make_char3(sbyte xx, sbyte yy, sbyte zz) => new(xx, yy, zz);
    public override readonly string ToString() => $"({x}, {y}, {z})";

    public static char3 operator -(char3 a) => new((sbyte)(-a.x), (sbyte)(-a.y), (sbyte)(-a.z));
    public static char3 operator +(char3 a, char3 b) => new((sbyte)(a.x + b.x), (sbyte)(a.y + b.y), (sbyte)(a.z + b.z));
    public static char3 operator +(char3 a, sbyte b) => a + new char3(b);
    public static char3 operator +(sbyte a, char3 b) => new char3(a) + b;
    public static char3 operator -(char3 a, char3 b) => new((sbyte)(a.x - b.x), (sbyte)(a.y - b.y), (sbyte)(a.z - b.z));
    public static char3 operator -(char3 a, sbyte b) => a - new char3(b);
    public static char3 operator -(sbyte a, char3 b) => new char3(a) - b;
    public static char3 operator *(char3 a, char3 b) => new((sbyte)(a.x * b.x), (sbyte)(a.y * b.y), (sbyte)(a.z * b.z));
    public static char3 operator *(char3 a, sbyte b) => a * new char3(b);
    public static char3 operator *(sbyte a, char3 b) => new char3(a) * b;
    public static char3 operator /(char3 a, char3 b) => new((sbyte)(a.x / b.x), (sbyte)(a.y / b.y), (sbyte)(a.z / b.z));
    public static char3 operator /(char3 a, sbyte b) => a / new char3(b);
    public static char3 operator /(sbyte a, char3 b) => new char3(a) / b;
}

/// <summary>CUDA's <c>char4</c>, with operators that work on each component.</summary>
[IntrinsicType("char4")]
public struct char4(sbyte xx, sbyte yy, sbyte zz, sbyte ww)
{
    public sbyte x = xx, y = yy, z = zz, w = ww;

    public char4(char4 other) : this(other.x, other.y, other.z, other.w) { }
    public char4(sbyte all) : this(all, all, all, all) { }
    public static char4 make_char4(sbyte xx, sbyte yy, sbyte zz, sbyte ww) => new(xx, yy, zz, ww);
    public override readonly string ToString() => $"({x}, {y}, {z}, {w})";

    public static char4 operator -(char4 a) => new((sbyte)(-a.x), (sbyte)(-a.y), (sbyte)(-a.z), (sbyte)(-a.w));
    public static char4 operator +(char4 a, char4 b) =>
        new((sbyte)(a.x + b.x), (sbyte)(a.y + b.y), (sbyte)(a.z + b.z), (sbyte)(a.w + b.w));
    public static char4 operator +(char4 a, sbyte b) => a + new char4(b);
    public static char4 operator +(sbyte a, char4 b) => new char4(a) + b;
    public static char4 operator -(char4 a, char4 b) =>
        new((sbyte)(a.x - b.x), (sbyte)(a.y - b.y), (sbyte)(a.z - b.z), (sbyte)(a.w - b.w));
    public static char4 operator -(char4 a, sbyte b) => a - new char4(b);
    public static char4 operator -(sbyte a, char4 b) => new char4(a) - b;
    public static char4 operator *(char4 a, char4 b) =>
        new((sbyte)(a.x * b.x), (sbyte)(a.y * b.y), (sbyte)(a.z * b.z), (sbyte)(a.w * b.w));
    public static char4 operator *(char4 a, sbyte b) => a * new char4(b);
    public static char4 operator *(sbyte a, char4 b) => new char4(a) * b;
    public static char4 operator /(char4 a, char4 b) =>
        new((sbyte)(a.x / b.x), (sbyte)(a.y / b.y), (sbyte)(a.z / b.z), (sbyte)(a.w / b.w));
    public static char4 operator /(char4 a, sbyte b) => a / new char4(b);
    public static char4 operator /(sbyte a, char4 b) => new char4(a) / b;
}

/// <summary>CUDA's <c>uchar2</c>, with operators that work on each component.</summary>
[IntrinsicType("uchar2")]
public struct uchar2(byte xx, byte yy)
{
    public byte x = xx, y = yy;

    public uchar2(uchar2 other) : this(other.x, other.y) { }
    public uchar2(byte all) : this(all, all) { }
    public static uchar2 make_uchar2(byte xx, byte yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static uchar2 operator +(uchar2 a, uchar2 b) => new((byte)(a.x + b.x), (byte)(a.y + b.y));
    public static uchar2 operator +(uchar2 a, byte b) => a + new uchar2(b);
    public static uchar2 operator +(byte a, uchar2 b) => new uchar2(a) + b;
    public static uchar2 operator -(uchar2 a, uchar2 b) => new((byte)(a.x - b.x), (byte)(a.y - b.y));
    public static uchar2 operator -(uchar2 a, byte b) => a - new uchar2(b);
    public static uchar2 operator -(byte a, uchar2 b) => new uchar2(a) - b;
    public static uchar2 operator *(uchar2 a, uchar2 b) => new((byte)(a.x * b.x), (byte)(a.y * b.y));
    public static uchar2 operator *(uchar2 a, byte b) => a * new uchar2(b);
    public static uchar2 operator *(byte a, uchar2 b) => new uchar2(a) * b;
    public static uchar2 operator /(uchar2 a, uchar2 b) => new((byte)(a.x / b.x), (byte)(a.y / b.y));
    public static uchar2 operator /(uchar2 a, byte b) => a / new uchar2(b);
    public static uchar2 operator /(byte a, uchar2 b) => new uchar2(a) / b;
}

/// <summary>CUDA's <c>uchar3</c>, with operators that work on each component.</summary>
[IntrinsicType("uchar3")]
public struct uchar3(byte xx, byte yy, byte zz)
{
    public byte x = xx, y = yy, z = zz;

    public uchar3(uchar3 other) : this(other.x, other.y, other.z) { }
    public uchar3(byte all) : this(all, all, all) { }
    public static uchar3 make_uchar3(byte xx, byte yy, byte zz) => new(xx, yy, zz);
    public override readonly string ToString() => $"({x}, {y}, {z})";

    public static uchar3 operator +(uchar3 a, uchar3 b) => new((byte)(a.x + b.x), (byte)(a.y + b.y), (byte)(a.z + b.z));
    public static uchar3 operator +(uchar3 a, byte b) => a + new uchar3(b);
    public static uchar3 operator +(byte a, uchar3 b) => new uchar3(a) + b;
    public static uchar3 operator -(uchar3 a, uchar3 b) => new((byte)(a.x - b.x), (byte)(a.y - b.y), (byte)(a.z - b.z));
    public static uchar3 operator -(uchar3 a, byte b) => a - new uchar3(b);
    public static uchar3 operator -(byte a, uchar3 b) => new uchar3(a) - b;
    public static uchar3 operator *(uchar3 a, uchar3 b) => new((byte)(a.x * b.x), (byte)(a.y * b.y), (byte)(a.z * b.z));
    public static uchar3 operator *(uchar3 a, byte b) => a * new uchar3(b);
    public static uchar3 operator *(byte a, uchar3 b) => new uchar3(a) * b;
    public static uchar3 operator /(uchar3 a, uchar3 b) => new((byte)(a.x / b.x), (byte)(a.y / b.y), (byte)(a.z / b.z));
    public static uchar3 operator /(uchar3 a, byte b) => a / new uchar3(b);
    public static uchar3 operator /(byte a, uchar3 b) => new uchar3(a) / b;
}

/// <summary>CUDA's <c>uchar4</c>, with operators that work on each component.</summary>
[IntrinsicType("uchar4")]
public struct uchar4(byte xx, byte yy, byte zz, byte ww)
{
    public byte x = xx, y = yy, z = zz, w = ww;

    public uchar4(uchar4 other) : this(other.x, other.y, other.z, other.w) { }
    public uchar4(byte all) : this(all, all, all, all) { }
    public static uchar4 make_uchar4(byte xx, byte yy, byte zz, byte ww) => new(xx, yy, zz, ww);
    public override readonly string ToString() => $"({x}, {y}, {z}, {w})";

    public static uchar4 operator +(uchar4 a, uchar4 b) =>
        new((byte)(a.x + b.x), (byte)(a.y + b.y), (byte)(a.z + b.z), (byte)(a.w + b.w));
    public static uchar4 operator +(uchar4 a, byte b) => a + new uchar4(b);
    public static uchar4 operator +(byte a, uchar4 b) => new uchar4(a) + b;
    public static uchar4 operator -(uchar4 a, uchar4 b) =>
        new((byte)(a.x - b.x), (byte)(a.y - b.y), (byte)(a.z - b.z), (byte)(a.w - b.w));
    public static uchar4 operator -(uchar4 a, byte b) => a - new uchar4(b);
    public static uchar4 operator -(byte a, uchar4 b) => new uchar4(a) - b;
    public static uchar4 operator *(uchar4 a, uchar4 b) =>
        new((byte)(a.x * b.x), (byte)(a.y * b.y), (byte)(a.z * b.z), (byte)(a.w * b.w));
    public static uchar4 operator *(uchar4 a, byte b) => a * new uchar4(b);
    public static uchar4 operator *(byte a, uchar4 b) => new uchar4(a) * b;
    public static uchar4 operator /(uchar4 a, uchar4 b) =>
        new((byte)(a.x / b.x), (byte)(a.y / b.y), (byte)(a.z / b.z), (byte)(a.w / b.w));
    public static uchar4 operator /(uchar4 a, byte b) => a / new uchar4(b);
    public static uchar4 operator /(byte a, uchar4 b) => new uchar4(a) / b;
}

/// <summary>CUDA's <c>short2</c>, with operators that work on each component.</summary>
[IntrinsicType("short2")]
public struct short2(short xx, short yy)
{
    public short x = xx, y = yy;

    public short2(short2 other) : this(other.x, other.y) { }
    public short2(short all) : this(all, all) { }
    public static short2 make_short2(short xx, short yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static short2 operator -(short2 a) => new((short)(-a.x), (short)(-a.y));
    public static short2 operator +(short2 a, short2 b) => new((short)(a.x + b.x), (short)(a.y + b.y));
    public static short2 operator +(short2 a, short b) => a + new short2(b);
    public static short2 operator +(short a, short2 b) => new short2(a) + b;
    public static short2 operator -(short2 a, short2 b) => new((short)(a.x - b.x), (short)(a.y - b.y));
    public static short2 operator -(short2 a, short b) => a - new short2(b);
    public static short2 operator -(short a, short2 b) => new short2(a) - b;
    public static short2 operator *(short2 a, short2 b) => new((short)(a.x * b.x), (short)(a.y * b.y));
    public static short2 operator *(short2 a, short b) => a * new short2(b);
    public static short2 operator *(short a, short2 b) => new short2(a) * b;
    public static short2 operator /(short2 a, short2 b) => new((short)(a.x / b.x), (short)(a.y / b.y));
    public static short2 operator /(short2 a, short b) => a / new short2(b);
    public static short2 operator /(short a, short2 b) => new short2(a) / b;
}

/// <summary>CUDA's <c>short4</c>, with operators that work on each component.</summary>
[IntrinsicType("short4")]
public struct short4(short xx, short yy, short zz, short ww)
{
    public short x = xx, y = yy, z = zz, w = ww;

    public short4(short4 other) : this(other.x, other.y, other.z, other.w) { }
    public short4(short all) : this(all, all, all, all) { }
    public static short4 make_short4(short xx, short yy, short zz, short ww) => new(xx, yy, zz, ww);
    public override readonly string ToString() => $"({x}, {y}, {z}, {w})";

    public static short4 operator -(short4 a) => new((short)(-a.x), (short)(-a.y), (short)(-a.z), (short)(-a.w));
    public static short4 operator +(short4 a, short4 b) =>
        new((short)(a.x + b.x), (short)(a.y + b.y), (short)(a.z + b.z), (short)(a.w + b.w));
    public static short4 operator +(short4 a, short b) => a + new short4(b);
    public static short4 operator +(short a, short4 b) => new short4(a) + b;
    public static short4 operator -(short4 a, short4 b) =>
        new((short)(a.x - b.x), (short)(a.y - b.y), (short)(a.z - b.z), (short)(a.w - b.w));
    public static short4 operator -(short4 a, short b) => a - new short4(b);
    public static short4 operator -(short a, short4 b) => new short4(a) - b;
    public static short4 operator *(short4 a, short4 b) =>
        new((short)(a.x * b.x), (short)(a.y * b.y), (short)(a.z * b.z), (short)(a.w * b.w));
    public static short4 operator *(short4 a, short b) => a * new short4(b);
    public static short4 operator *(short a, short4 b) => new short4(a) * b;
    public static short4 operator /(short4 a, short4 b) =>
        new((short)(a.x / b.x), (short)(a.y / b.y), (short)(a.z / b.z), (short)(a.w / b.w));
    public static short4 operator /(short4 a, short b) => a / new short4(b);
    public static short4 operator /(short a, short4 b) => new short4(a) / b;
}

/// <summary>CUDA's <c>ushort2</c>, with operators that work on each component.</summary>
[IntrinsicType("ushort2")]
public struct ushort2(ushort xx, ushort yy)
{
    public ushort x = xx, y = yy;

    public ushort2(ushort2 other) : this(other.x, other.y) { }
    public ushort2(ushort all) : this(all, all) { }
    public static ushort2 make_ushort2(ushort xx, ushort yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static ushort2 operator +(ushort2 a, ushort2 b) => new((ushort)(a.x + b.x), (ushort)(a.y + b.y));
    public static ushort2 operator +(ushort2 a, ushort b) => a + new ushort2(b);
    public static ushort2 operator +(ushort a, ushort2 b) => new ushort2(a) + b;
    public static ushort2 operator -(ushort2 a, ushort2 b) => new((ushort)(a.x - b.x), (ushort)(a.y - b.y));
    public static ushort2 operator -(ushort2 a, ushort b) => a - new ushort2(b);
    public static ushort2 operator -(ushort a, ushort2 b) => new ushort2(a) - b;
    public static ushort2 operator *(ushort2 a, ushort2 b) => new((ushort)(a.x * b.x), (ushort)(a.y * b.y));
    public static ushort2 operator *(ushort2 a, ushort b) => a * new ushort2(b);
    public static ushort2 operator *(ushort a, ushort2 b) => new ushort2(a) * b;
    public static ushort2 operator /(ushort2 a, ushort2 b) => new((ushort)(a.x / b.x), (ushort)(a.y / b.y));
    public static ushort2 operator /(ushort2 a, ushort b) => a / new ushort2(b);
    public static ushort2 operator /(ushort a, ushort2 b) => new ushort2(a) / b;
}

/// <summary>CUDA's <c>ushort4</c>, with operators that work on each component.</summary>
[IntrinsicType("ushort4")]
public struct ushort4(ushort xx, ushort yy, ushort zz, ushort ww)
{
    public ushort x = xx, y = yy, z = zz, w = ww;

    public ushort4(ushort4 other) : this(other.x, other.y, other.z, other.w) { }
    public ushort4(ushort all) : this(all, all, all, all) { }
    public static ushort4 make_ushort4(ushort xx, ushort yy, ushort zz, ushort ww) => new(xx, yy, zz, ww);
    public override readonly string ToString() => $"({x}, {y}, {z}, {w})";

    public static ushort4 operator +(ushort4 a, ushort4 b) =>
        new((ushort)(a.x + b.x), (ushort)(a.y + b.y), (ushort)(a.z + b.z), (ushort)(a.w + b.w));
    public static ushort4 operator +(ushort4 a, ushort b) => a + new ushort4(b);
    public static ushort4 operator +(ushort a, ushort4 b) => new ushort4(a) + b;
    public static ushort4 operator -(ushort4 a, ushort4 b) =>
        new((ushort)(a.x - b.x), (ushort)(a.y - b.y), (ushort)(a.z - b.z), (ushort)(a.w - b.w));
    public static ushort4 operator -(ushort4 a, ushort b) => a - new ushort4(b);
    public static ushort4 operator -(ushort a, ushort4 b) => new ushort4(a) - b;
    public static ushort4 operator *(ushort4 a, ushort4 b) =>
        new((ushort)(a.x * b.x), (ushort)(a.y * b.y), (ushort)(a.z * b.z), (ushort)(a.w * b.w));
    public static ushort4 operator *(ushort4 a, ushort b) => a * new ushort4(b);
    public static ushort4 operator *(ushort a, ushort4 b) => new ushort4(a) * b;
    public static ushort4 operator /(ushort4 a, ushort4 b) =>
        new((ushort)(a.x / b.x), (ushort)(a.y / b.y), (ushort)(a.z / b.z), (ushort)(a.w / b.w));
    public static ushort4 operator /(ushort4 a, ushort b) => a / new ushort4(b);
    public static ushort4 operator /(ushort a, ushort4 b) => new ushort4(a) / b;
}
