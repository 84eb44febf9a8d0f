using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>The operations of docs/satellite.md. Those from <see cref="Return"/> on end a run of the machine.</summary>
internal enum Operation : byte
{
    Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max, Eq, Ne, Lt, Le,
    AddOverflows, SubOverflows, MulOverflows, Extend, ToFloat, ToDouble, ToLong, ToUlong,
    Select, Copy, Clear, Geometry, Label, Jump, Unless,
    Return, Launch, Load, Scratch, Decision, HasEnded,
}

/// <summary>An operation, the type that it reads, and its operands: offsets in the frame, or plain numbers.</summary>
internal unsafe struct Instruction
{
    public Operation Operation;
    public bool IsFloat;
    public byte Bits;
    public int A, B, C, D;
    /// <summary>The bits of the type, and its sign bit if it is a signed integer.</summary>
    public ulong Mask, Sign;

    public readonly bool IsSigned => Sign != 0;

    /// <summary>The value at an offset, extended to 64 bits by its sign.</summary>
    [MethodImpl(Call.Inline)]
    public readonly ulong Read(byte* frame, int offset) =>
        ((Unsafe.ReadUnaligned<ulong>(frame + offset) & Mask) ^ Sign) - Sign;

    /// <summary>Takes a name such as <c>i32</c>, <c>u8</c> or <c>f64</c>.</summary>
    public void SetType(string name)
    {
        (IsFloat, Bits) = (name[0] == 'f', byte.Parse(name.AsSpan(1)));
        (Mask, Sign) = (ulong.MaxValue >> (64 - Bits), name[0] == 'i' ? 1UL << (Bits - 1) : 0);
    }
}
