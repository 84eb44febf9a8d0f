using System.Globalization;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>A host function of the manifest, decoded for the <see cref="Machine"/>.</summary>
internal sealed unsafe class Routine
{
    public readonly Instruction[] Code;
    /// <summary>
    /// With the constants, which follow the variables, and room to read a whole word at the last of them.
    /// </summary>
    public readonly int FrameBytes;

    readonly long[] constants;
    readonly int constantsAt;
    readonly RecentResults? recent;

    Routine(RoutineEntry entry)
    {
        var (code, pool, labels) = (new List<Instruction>(), new List<long>(), new Dictionary<int, int>());
        constantsAt = entry.Frame;
        foreach (string line in entry.Code.Split(';'))
        {
            string[] words = line.Split(' '), name = words[0].Split('.');
            int Operand(int position)
            {
                if (position >= words.Length) return 0;
                long number = long.Parse(words[position].AsSpan().TrimStart('#'), CultureInfo.InvariantCulture);
                if (words[position][0] != '#') return (int)number;
                if (!pool.Contains(number)) pool.Add(number);
                return constantsAt + sizeof(long) * pool.IndexOf(number);
            }

            var instruction = new Instruction { A = Operand(1), B = Operand(2), C = Operand(3), D = Operand(4) };
            instruction.Operation = Enum.Parse<Operation>(name[0].Replace("_", ""), ignoreCase: true);
            instruction.SetType(name.Length > 1 ? name[1] : "u64");
            if (instruction.Operation == Operation.Label) labels[instruction.A] = code.Count;
            else code.Add(instruction);
        }
        (Code, constants) = (code.ToArray(), pool.ToArray());
        FrameBytes = constantsAt + sizeof(long) * (constants.Length + 1);
        foreach (ref Instruction instruction in Code.AsSpan())
        {
            if (instruction.Operation == Operation.Jump) instruction.A = labels[instruction.A];
            if (instruction.Operation == Operation.Unless) instruction.B = labels[instruction.B];
        }
        recent = RecentResults.For(Code, constantsAt);
    }

    public static Routine? Of(Manifest manifest, int? index) =>
        index is { } at ? new Routine(manifest.Routines[at]) : null;

    /// <summary>Readies a frame that holds the arguments.</summary>
    [MethodImpl(Call.Inline)]
    public void Start(byte* frame)
    {
        for (int i = 0; i < constants.Length; i++) ((long*)(frame + constantsAt))[i] = constants[i];
    }

    /// <summary>Runs a routine that only computes. The geometry is the grid, and then the block.</summary>
    [MethodImpl(Call.Inline)]
    public long Evaluate(byte* frame, dim3* geometry) => recent?.Evaluate(this, frame) ?? Run(frame, geometry);

    [MethodImpl(Call.Hot)]
    public long Run(byte* frame, dim3* geometry)
    {
        Start(frame);
        return Unsafe.ReadUnaligned<long>(frame + Code[Machine.Run(Code, 0, frame, geometry)].A);
    }
}
