using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Interprets routines. All its state is a position and a frame, so a plan can be taken back to an earlier one.
/// </summary>
internal static unsafe class Machine
{
    /// <summary>Runs up to an instruction that returns or needs the GPU, and gives its position.</summary>
    [MethodImpl(Call.Hot)]
    public static int Run(Instruction[] code, int position, byte* frame, dim3* geometry)
    {
        for (; ; position++)
        {
            ref readonly Instruction now = ref code[position];
            ulong result;
            if (now.Operation < Operation.Select)
            {
                ulong a = now.Read(frame, now.B), b = now.Read(frame, now.C);
                result = now.IsFloat ? OnFloats(now, a, b) : OnIntegers(now, a, b);
            }
            else
                switch (now.Operation)
                {
                    case Operation.Select:
                        result = now.Read(frame, frame[now.B] != 0 ? now.C : now.D);
                        break;
                    case Operation.Geometry:
                        result = (uint)((int*)geometry)[now.B];
                        break;
                    case Operation.Copy:
                        Bytes.Copy(ref frame[now.A], ref frame[now.B], now.C);
                        continue;
                    case Operation.Clear:
                        new Span<byte>(frame + now.A, now.B).Clear();
                        continue;
                    case Operation.Jump:
                        position = now.A - 1;
                        continue;
                    case Operation.Unless:
                        if (frame[now.A] == 0) position = now.B - 1;
                        continue;
                    default:
                        return position;
                }
            *(ulong*)(frame + now.A) = result;
        }
    }

    [MethodImpl(Call.Inline)]
    static ulong Bit(bool truth) => truth ? 1UL : 0;

    [MethodImpl(Call.Inline)]
    static bool IsLess(in Instruction now, ulong a, ulong b) => now.IsSigned ? (long)a < (long)b : a < b;

    [MethodImpl(Call.Inline)]
    static ulong OnIntegers(in Instruction now, ulong a, ulong b) => now.Operation switch
    {
        Operation.Add => a + b,
        Operation.Sub => a - b,
        Operation.Mul => a * b,
        Operation.And => a & b,
        Operation.Or => a | b,
        Operation.Xor => a ^ b,
        Operation.Shl => a << ((int)b & (now.Bits - 1)),
        Operation.Shr => now.IsSigned ? (ulong)((long)a >> ((int)b & (now.Bits - 1))) : a >> ((int)b & (now.Bits - 1)),
        Operation.Min => IsLess(now, a, b) ? a : b,
        Operation.Max => IsLess(now, a, b) ? b : a,
        Operation.Eq => Bit(a == b),
        Operation.Ne => Bit(a != b),
        Operation.Lt => Bit(IsLess(now, a, b)),
        Operation.Le => Bit(!IsLess(now, b, a)),
        Operation.Extend => a,
        Operation.Div => Divide(now, a, b),
        Operation.Rem => a - Divide(now, a, b) * b,
        _ => Seldom(now, a, b),
    };

    // A plan that runs ahead may meet operands that the program never has, so no division traps.
    [MethodImpl(Call.Inline)]
    static ulong Divide(in Instruction now, ulong a, ulong b) =>
        b == 0 ? 0 : !now.IsSigned ? a / b : (long)b == -1 ? 0 - a : (ulong)((long)a / (long)b);

    static ulong Seldom(in Instruction now, ulong a, ulong b)
    {
        Int128 left = now.IsSigned ? (Int128)(long)a : a, right = now.IsSigned ? (Int128)(long)b : b;
        Int128 least = -(Int128)now.Sign, greatest = now.Mask - now.Sign;
        ulong IsBeyond(Int128 exact) => Bit(exact < least || exact > greatest);
        switch (now.Operation)
        {
            case Operation.AddOverflows: return IsBeyond(left + right);
            case Operation.SubOverflows: return IsBeyond(left - right);
            case Operation.MulOverflows: return IsBeyond(left * right);
            // .NET 8 rounds a large ulong twice. With its last bit folded in, its half rounds once and the same way.
            case Operation.ToFloat:
                return BitConverter.SingleToUInt32Bits(left <= long.MaxValue ? (long)a : 2f * (long)(a >> 1 | a & 1));
            default:
                return BitConverter.DoubleToUInt64Bits(left <= long.MaxValue ? (long)a : 2d * (long)(a >> 1 | a & 1));
        }
    }

    /// <summary>
    /// Also right for <c>float</c>: a double has room enough that rounding twice gives what rounding once would.
    /// </summary>
    static ulong OnFloats(in Instruction now, ulong leftBits, ulong rightBits)
    {
        bool isSingle = now.Bits == 32;
        double Value(ulong bits) =>
            isSingle ? BitConverter.UInt32BitsToSingle((uint)bits) : BitConverter.UInt64BitsToDouble(bits);
        static ulong Single(double value) => BitConverter.SingleToUInt32Bits((float)value);
        ulong Rounded(double value) => isSingle ? Single(value) : BitConverter.DoubleToUInt64Bits(value);

        double a = Value(leftBits), b = Value(rightBits);
        return now.Operation switch
        {
            Operation.Add => Rounded(a + b),
            Operation.Sub => Rounded(a - b),
            Operation.Mul => Rounded(a * b),
            Operation.Div => Rounded(a / b),
            Operation.Rem => Rounded(a % b),
            Operation.Eq => Bit(a == b),
            Operation.Ne => Bit(a != b),
            Operation.Lt => Bit(a < b),
            Operation.Le => Bit(a <= b),
            Operation.ToFloat => Single(a),
            Operation.ToDouble => BitConverter.DoubleToUInt64Bits(a),
            Operation.ToLong => (ulong)long.CreateSaturating(a),
            Operation.ToUlong => ulong.CreateSaturating(a),
            _ => throw new BadImageFormatException($"A satellite's manifest applies {now.Operation} to floats."),
        };
    }
}
