using System.Diagnostics;

namespace Bench;

static class Table
{
    public static int Failures { get; private set; }

    public static void Heading(string title, string baseline = "C++", string ours = "C#") =>
        Console.WriteLine($"\n{title,-52}{baseline,10}{ours,10}{"ratio",8}{"target",8}");

    /// <summary>Measures the two sides in turn, so that both see the same clocks, and prints their medians.</summary>
    public static void Row(string name, double? target, int rounds, Func<double> baseline, Func<double> ours, Func<bool> isRight)
    {
        var times = new List<(double Baseline, double Ours)>();
        for (int round = -3; round < rounds; round++) times.Add((baseline(), ours()));
        times.RemoveRange(0, 3);
        double first = Median(times.Select(time => time.Baseline)), second = Median(times.Select(time => time.Ours));
        bool right = isRight();
        if (!right) Failures++;
        Console.WriteLine($"{name,-52}{first,10:F2}{second,10:F2}{second / first,8:F2}{target,8:F2}{(right ? "" : "  WRONG")}");
    }

    public static double Milliseconds(Action work)
    {
        long start = Stopwatch.GetTimestamp();
        work();
        return Stopwatch.GetElapsedTime(start).TotalMilliseconds;
    }

    static double Median(IEnumerable<double> times) => times.Order().ElementAt(times.Count() / 2);
}
