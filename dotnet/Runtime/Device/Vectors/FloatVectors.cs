namespace Hybridizer.Runtime.CUDAImports;

/// <summary>CUDA's <c>float2</c>, with operators that work on each component.</summary>
[IntrinsicType("float2")]
public struct float2(float xx, float yy)
{
    public float x = xx, y = yy;

    public float2(float2 other) : this(other.x, other.y) { }
    public float2(float all) : this(all, all) { }
    public static float2 make_float2(float xx, float yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static float2 operator -(float2 a) => new(-a.x, -a.y);
    public static float2 operator +(float2 a, float2 b) => new(a.x + b.x, a.y + b.y);
    public static float2 operator +(float2 a, float b) => a + new float2(b);
    public static float2 operator +(float a, float2 b) => new float2(a) + b;
    public static float2 operator -(float2 a, float2 b) => new(a.x - b.x, a.y - b.y);
    public static float2 operator -(float2 a, float b) => a - new float2(b);
    public static float2 operator -(float a, float2 b) => new float2(a) - b;
    public static float2 operator *(float2 a, float2 b) => new(a.x * b.x, a.y * b.y);
    public static float2 operator *(float2 a, float b) => a * new float2(b);
    public static float2 operator *(float a, float2 b) => new float2(a) * b;
    public static float2 operator /(float2 a, float2 b) => new(a.x / b.x, a.y / b.y);
    public static float2 operator /(float2 a, float b) => a / new float2(b);
    public static float2 operator /(float a, float2 b) => new float2(a) / b;
}

/// <summary>CUDA's <c>float3</c>, with operators that work on each component.</summary>
[IntrinsicType("float3")]
public struct float3(float xx, float yy, float zz)
{
    public float x = xx, y = yy, z = zz;

    public float3(float3 other) : this(other.x, other.y, other.z) { }
    public float3(float all) : this(all, all, all) { }
    public static float3 make_float3(float xx, float yy, float zz) => new(xx, yy, zz);
    public override readonly string ToString() => $"({x}, {y}, {z})";

    public static float3 operator -(float3 a) => new(-a.x, -a.y, -a.z);
    public static float3 operator +(float3 a, float3 b) => new(a.x + b.x, a.y + b.y, a.z + b.z);
    public static float3 operator +(float3 a, float b) => a + new float3(b);
    public static float3 operator +(float a, float3 b) => new float3(a) + b;
    public static float3 operator -(float3 a, float3 b) => new(a.x - b.x, a.y - b.y, a.z - b.z);
    public static float3 operator -(float3 a, float b) => a - new float3(b);
    public static float3 operator -(float a, float3 b) => new float3(a) - b;
    public static float3 operator *(float3 a, float3 b) => new(a.x * b.x, a.y * b.y, a.z * b.z);
    public static float3 operator *(float3 a, float b) => a * new float3(b);
    public static float3 operator *(float a, float3 b) => new float3(a) * b;
    public static float3 operator /(float3 a, float3 b) => new(a.x / b.x, a.y / b.y, a.z / b.z);
    public static float3 operator /(float3 a, float b) => a / new float3(b);
    public static float3 operator /(float a, float3 b) => new float3(a) / b;
}

/// <summary>CUDA's <c>float4</c>, with operators that work on each component.</summary>
[IntrinsicType("float4")]
public struct float4(float xx, float yy, float zz, float ww)
{
    public float x = xx, y = yy, z = zz, w = ww;

    public float4(float4 other) : this(other.x, other.y, other.z, other.w) { }
    public float4(float all) : this(all, all, all, all) { }
    public static float4 make_float4(float xx, float yy, float zz, float ww) => new(xx, yy, zz, ww);
    public override readonly string ToString() => $"({x}, {y}, {z}, {w})";

    public static float4 operator -(float4 a) => new(-a.x, -a.y, -a.z, -a.w);
    public static float4 operator +(float4 a, float4 b) => new(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
    public static float4 operator +(float4 a, float b) => a + new float4(b);
    public static float4 operator +(float a, float4 b) => new float4(a) + b;
    public static float4 operator -(float4 a, float4 b) => new(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
    public static float4 operator -(float4 a, float b) => a - new float4(b);
    public static float4 operator -(float a, float4 b) => new float4(a) - b;
    public static float4 operator *(float4 a, float4 b) => new(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w);
    public static float4 operator *(float4 a, float b) => a * new float4(b);
    public static float4 operator *(float a, float4 b) => new float4(a) * b;
    public static float4 operator /(float4 a, float4 b) => new(a.x / b.x, a.y / b.y, a.z / b.z, a.w / b.w);
    public static float4 operator /(float4 a, float b) => a / new float4(b);
    public static float4 operator /(float a, float4 b) => new float4(a) / b;
}

/// <summary>CUDA's <c>double2</c>, with operators that work on each component.</summary>
[IntrinsicType("double2")]
public struct double2(double xx, double yy)
{
    public double x = xx, y = yy;

    public double2(double2 other) : this(other.x, other.y) { }
    public double2(double all) : this(all, all) { }
    public static double2 make_double2(double xx, double yy) => new(xx, yy);
    public override readonly string ToString() => $"({x}, {y})";

    public static double2 operator -(double2 a) => new(-a.x, -a.y);
    public static double2 operator +(double2 a, double2 b) => new(a.x + b.x, a.y + b.y);
    public static double2 operator +(double2 a, double b) => a + new double2(b);
    public static double2 operator +(double a, double2 b) => new double2(a) + b;
    public static double2 operator -(double2 a, double2 b) => new(a.x - b.x, a.y - b.y);
    public static double2 operator -(double2 a, double b) => a - new double2(b);
    public static double2 operator -(double a, double2 b) => new double2(a) - b;
    public static double2 operator *(double2 a, double2 b) => new(a.x * b.x, a.y * b.y);
    public static double2 operator *(double2 a, double b) => a * new double2(b);
    public static double2 operator *(double a, double2 b) => new double2(a) * b;
    public static double2 operator /(double2 a, double2 b) => new(a.x / b.x, a.y / b.y);
    public static double2 operator /(double2 a, double b) => a / new double2(b);
    public static double2 operator /(double a, double2 b) => new double2(a) / b;
}

/// <summary>CUDA's <c>double3</c>, with operators that work on each component.</summary>
[IntrinsicType("double3")]
public struct double3(double xx, double yy, double zz)
{
    public double x = xx, y = yy, z = zz;

    public double3(double3 other) : this(other.x, other.y, other.z) { }
    public double3(double all) : this(all, all, all) { }
    public static double3 make_double3(double xx, double yy, double zz) => new(xx, yy, zz);
    public override readonly string ToString() => $"({x}, {y}, {z})";

    public static double3 operator -(double3 a) => new(-a.x, -a.y, -a.z);
    public static double3 operator +(double3 a, double3 b) => new(a.x + b.x, a.y + b.y, a.z + b.z);
    public static double3 operator +(double3 a, double b) => a + new double3(b);
    public static double3 operator +(double a, double3 b) => new double3(a) + b;
    public static double3 operator -(double3 a, double3 b) => new(a.x - b.x, a.y - b.y, a.z - b.z);
    public static double3 operator -(double3 a, double b) => a - new double3(b);
    public static double3 operator -(double a, double3 b) => new double3(a) - b;
    public static double3 operator *(double3 a, double3 b) => new(a.x * b.x, a.y * b.y, a.z * b.z);
    public static double3 operator *(double3 a, double b) => a * new double3(b);
    public static double3 operator *(double a, double3 b) => new double3(a) * b;
    public static double3 operator /(double3 a, double3 b) => new(a.x / b.x, a.y / b.y, a.z / b.z);
    public static double3 operator /(double3 a, double b) => a / new double3(b);
    public static double3 operator /(double a, double3 b) => new double3(a) / b;
}

/// <summary>CUDA's <c>double4</c>, with operators that work on each component.</summary>
[IntrinsicType("double4")]
public struct double4(double xx, double yy, double zz, double ww)
{
    public double x = xx, y = yy, z = zz, w = ww;

    public double4(double4 other) : this(other.x, other.y, other.z, other.w) { }
    public double4(double all) : this(all, all, all, all) { }
    public static double4 make_double4(double xx, double yy, double zz, double ww) => new(xx, yy, zz, ww);
    public override readonly string ToString() => $"({x}, {y}, {z}, {w})";

    public static double4 operator -(double4 a) => new(-a.x, -a.y, -a.z, -a.w);
    public static double4 operator +(double4 a, double4 b) => new(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
    public static double4 operator +(double4 a, double b) => a + new double4(b);
    public static double4 operator +(double a, double4 b) => new double4(a) + b;
    public static double4 operator -(double4 a, double4 b) => new(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
    public static double4 operator -(double4 a, double b) => a - new double4(b);
    public static double4 operator -(double a, double4 b) => new double4(a) - b;
    public static double4 operator *(double4 a, double4 b) => new(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w);
    public static double4 operator *(double4 a, double b) => a * new double4(b);
    public static double4 operator *(double a, double4 b) => new double4(a) * b;
    public static double4 operator /(double4 a, double4 b) => new(a.x / b.x, a.y / b.y, a.z / b.z, a.w / b.w);
    public static double4 operator /(double4 a, double b) => a / new double4(b);
    public static double4 operator /(double a, double4 b) => new double4(a) / b;
}
