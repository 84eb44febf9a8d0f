namespace Bench;

/// <summary>The least time that some work can take on this GPU, from its measured rates of copying and of multiply-adds.</summary>
sealed class Roofline
{
    const int Bytes = 1 << 30, StepsPerThread = 1 << 13;

    readonly double bytesPerMs, floatsPerMs, doublesPerMs;

    public Roofline(Func<Baseline, double> time, int multiprocessors)
    {
        double Ms(string launcher, params object[] arguments) => time(new(launcher, default, arguments) { Library = "peaks" });
        int threads = multiprocessors * 16_384;
        bytesPerMs = Bytes / Ms("moveBytes", Bytes);
        floatsPerMs = (double)threads * StepsPerThread / Ms("multiplyAddFloats", threads, StepsPerThread);
        doublesPerMs = (double)threads * StepsPerThread / Ms("multiplyAddDoubles", threads, StepsPerThread);
    }

    /// <summary>Each byte moves once, and each step is one multiply-add.</summary>
    public double Floor(Work work) => Math.Max(work.Bytes / bytesPerMs, work.Steps / (work.InDouble ? doublesPerMs : floatsPerMs));

    public override string ToString() =>
        $"{bytesPerMs / 1e6:F0} GB/s, {2 * floatsPerMs / 1e9:F1} TFLOP/s in float, {2 * doublesPerMs / 1e9:F1} in double";
}
