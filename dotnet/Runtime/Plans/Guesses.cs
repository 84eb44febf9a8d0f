using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The decisions that a plan has run past, oldest first, each with the state to go back to if it was wrong.
/// </summary>
internal sealed class Guesses(int frameBytes)
{
    /// <summary>
    /// How far to run ahead, in <see cref="Batch.Weight"/>. A wait costs about ten, and a wrong guess half of the
    /// window, so the window grows with the turns that the loop has lasted.
    /// </summary>
    const int FirstWindow = 8, Growth = 4, LargestWindow = 128;

    readonly List<int> positions = [];
    byte[] frames = [];
    int window;
    /// <summary>What the GPU's count of passed decisions was before the oldest.</summary>
    int passedBefore;

    public int Count => positions.Count;

    /// <summary>How many are about steps that are on the stream.</summary>
    public int Submitted { get; private set; }

    public int Unsubmitted => Count - Submitted;

    public void Start()
    {
        positions.Clear();
        (Submitted, passedBefore, window) = (0, 0, FirstWindow);
    }

    [MethodImpl(Call.Hot)]
    public void Add(int position, ReadOnlySpan<byte> frame)
    {
        if (frames.Length < (Count + 1) * frameBytes) Array.Resize(ref frames, 2 * (Count + 1) * frameBytes);
        frame.CopyTo(frames.AsSpan(Count * frameBytes));
        positions.Add(position);
    }

    /// <summary>
    /// Whether a batch should end here. After an even number of turns, a loop that swaps arrays repeats itself.
    /// </summary>
    public bool AreEnough(long weight) =>
        weight >= window && Unsubmitted % 2 == 0 || weight >= window + LargestWindow / 2;

    public void NoteSubmission()
    {
        if (Unsubmitted > 0) window = Math.Min(window * Growth, LargestWindow);
        Submitted = Count;
    }

    /// <summary>Forgets those that were submitted.</summary>
    public void Confirm()
    {
        frames.AsSpan(Submitted * frameBytes, Unsubmitted * frameBytes).CopyTo(frames);
        positions.RemoveRange(0, Submitted);
        (passedBefore, Submitted) = (passedBefore + Submitted, 0);
    }

    /// <summary>
    /// Restores the frame of the wrong guess, and gives its position. The GPU's count must then start again.
    /// </summary>
    public int TakeBack(int passed, Span<byte> frame)
    {
        int wrong = passed - passedBefore, position = positions[wrong];
        frames.AsSpan(wrong * frameBytes, frameBytes).CopyTo(frame);
        Start();
        return position;
    }
}
