using System.Text;
using static System.FormattableString;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Sums up the calls of each kernel, and prints that on standard error when the process ends.</summary>
internal sealed class ProfileTable
{
    readonly Dictionary<(string, bool), ProfileRow> rows = [];

    public static ProfileTable? IfWanted()
    {
        string? setting = Environment.GetEnvironmentVariable("HYBRIDIZER_PROFILE");
        if (setting?.ToLowerInvariant() is null or "" or "0" or "false") return null;
        var table = new ProfileTable();
        AppDomain.CurrentDomain.ProcessExit += (_, _) => table.Print();
        AppDomain.CurrentDomain.UnhandledException += (_, _) => table.Print();
        return table;
    }

    public void Add(CallProfile call)
    {
        var key = (call.Name, IsOnGpu: call.Gpu != null);
        lock (rows)
        {
            if (!rows.TryGetValue(key, out ProfileRow? row)) rows[key] = row = new ProfileRow(key.Name, key.IsOnGpu);
            row.Add(call);
        }
    }

    void Print()
    {
        Profile.CatchUp(waits: true);
        lock (rows)
        {
            if (rows.Count > 0) Console.Error.Write(Format([.. rows.Values.OrderByDescending(row => row.Seconds)]));
            rows.Clear();
        }
    }

    static string Format(ProfileRow[] rows)
    {
        string[][] lines =
        [
            ["kernel", "on", "calls", "kernel ms", "marshalling ms", "to device", "to host", "threads"],
            .. rows.Select(CellsOf),
        ];
        int[] widths = [.. lines[0].Select((_, column) => lines.Max(cells => cells[column].Length))];
        var text = new StringBuilder().AppendLine("hybridizer: profile");
        string Pad(string cell, int i) => i == 0 ? cell.PadRight(widths[i]) : cell.PadLeft(widths[i]);
        foreach (string[] cells in lines) text.AppendJoin("  ", cells.Select(Pad)).AppendLine();
        double seconds = rows.Sum(row => row.Seconds);
        foreach (ProfileRow row in rows)
            if (Advice.For(row, seconds) is { } advice) text.AppendLine($"advice: {advice}");
        return text.ToString();
    }

    static string[] CellsOf(ProfileRow row) =>
    [
        row.Name,
        row.IsOnGpu ? "GPU" : "CPU",
        row.Calls == 0 ? "-" : Invariant($"{row.Calls:N0}"),
        row.Calls == 0 ? "-" : Invariant($"{row.KernelSeconds * 1000:N3}"),
        Invariant($"{row.MarshallingSeconds * 1000:N3}"),
        FormatBytes(row.BytesToDevice),
        FormatBytes(row.BytesToHost),
        row.Threads == 0 ? "-" : Invariant($"{row.Threads:N0}"),
    ];

    public static string FormatBytes(long bytes) => bytes switch
    {
        < 1000 => $"{bytes} B",
        < 1000_000 => Invariant($"{bytes / 1e3:F1} kB"),
        < 1000_000_000 => Invariant($"{bytes / 1e6:F1} MB"),
        _ => Invariant($"{bytes / 1e9:N1} GB"),
    };
}

/// <summary>The sums for one kernel.</summary>
internal sealed record ProfileRow(string Name, bool IsOnGpu)
{
    public long Calls, BytesToDevice, BytesToHost, Threads, DeviceThreads;
    public double KernelSeconds, MarshallingSeconds, NarrowSeconds;
    public (double Seconds, long Threads) LongestNarrow;
    /// <summary>
    /// The calls after the first, which also pays for the JIT, for allocations and for data that then stay.
    /// </summary>
    public (long Bytes, double KernelSeconds, double MarshallingSeconds) Later;

    public double Seconds => KernelSeconds + MarshallingSeconds;

    public void Add(CallProfile call)
    {
        if (Calls > 0)
        {
            Later.Bytes += call.BytesToDevice + call.BytesToHost;
            Later.KernelSeconds += call.KernelSeconds;
            Later.MarshallingSeconds += call.MarshallingSeconds;
        }
        if (call.HasLaunched) Calls++;
        BytesToDevice += call.BytesToDevice;
        BytesToHost += call.BytesToHost;
        KernelSeconds += call.KernelSeconds;
        MarshallingSeconds += call.MarshallingSeconds;
        NarrowSeconds += call.NarrowSeconds;
        if (call.LongestNarrow.Seconds > LongestNarrow.Seconds) LongestNarrow = call.LongestNarrow;
        (Threads, DeviceThreads) = (Math.Max(Threads, call.Threads), Math.Max(DeviceThreads, call.DeviceThreads));
    }
}
