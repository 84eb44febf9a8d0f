using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A routine's last few results, each with the arguments that it read. A loop launches on the same arrays again and
/// again, and to run a guard each time would take a quarter of what the runtime adds to a launch.
/// </summary>
internal sealed unsafe class RecentResults
{
    const int Capacity = 4, MinInstructions = 12;

    readonly (int Offset, ulong Mask)[] inputs;
    /// <summary>For each run, its inputs and then its result.</summary>
    readonly ulong[] runs;
    int count, next, isInUse;

    RecentResults((int, ulong)[] inputs) => (this.inputs, runs) = (inputs, new ulong[Capacity * (inputs.Length + 1)]);

    /// <summary>Null if the routine is short, or does more than compute on the values in its frame.</summary>
    public static RecentResults? For(Instruction[] code, int constantsAt)
    {
        if (code.Length < MinInstructions || code[..^1].Any(now => now.Operation > Operation.Select)) return null;
        var (inputs, written) = (new HashSet<(int, ulong)>(), new HashSet<int>());
        void Read(int offset, ulong mask)
        {
            if (offset < constantsAt && !written.Contains(offset)) inputs.Add((offset, mask));
        }
        foreach (Instruction now in code[..^1])
        {
            bool selects = now.Operation == Operation.Select;
            Read(now.B, selects ? byte.MaxValue : now.Mask);
            if (selects || now.Operation < Operation.Extend) Read(now.C, now.Mask);
            if (selects) Read(now.D, now.Mask);
            written.Add(now.A);
        }
        Read(code[^1].A, ulong.MaxValue);
        return new RecentResults([.. inputs]);
    }

    [MethodImpl(Call.Hot)]
    public long Evaluate(Routine routine, byte* frame)
    {
        // Another thread does not wait for this one.
        if (Interlocked.Exchange(ref isInUse, 1) != 0) return routine.Run(frame, null);
        int width = inputs.Length + 1, at = 0;
        while (at < count * width && !Matches(at, frame)) at += width;
        if (at == count * width)
        {
            (at, next, count) = (next * width, (next + 1) % Capacity, Math.Min(count + 1, Capacity));
            for (int i = 0; i < inputs.Length; i++) runs[at + i] = Input(i, frame);
            runs[at + inputs.Length] = (ulong)routine.Run(frame, null);
        }
        long result = (long)runs[at + inputs.Length];
        Volatile.Write(ref isInUse, 0);
        return result;
    }

    [MethodImpl(Call.Inline)]
    bool Matches(int at, byte* frame)
    {
        for (int i = 0; i < inputs.Length; i++)
            if (runs[at + i] != Input(i, frame)) return false;
        return true;
    }

    [MethodImpl(Call.Inline)]
    ulong Input(int index, byte* frame) =>
        Unsafe.ReadUnaligned<ulong>(frame + inputs[index].Offset) & inputs[index].Mask;
}
