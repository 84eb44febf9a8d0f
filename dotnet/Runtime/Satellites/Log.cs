#define TRACE
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Text;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Writes what a kernel printed to <see cref="Console.Out"/>, or to the trace listeners.</summary>
internal static unsafe class Log
{
    public const int HeaderBytes = 16;
    const int SlotBytes = 8;

    public static void Print(CompiledKernel kernel, Gpu? gpu, IntPtr log, long logBytes)
    {
        long tried = MemoryMarshal.Read<long>(Fetch(gpu, log, sizeof(long))), room = logBytes - HeaderBytes;
        if (tried <= 0) return;
        ReadOnlySpan<byte> records = Fetch(gpu, log + HeaderBytes, (int)Math.Min(tried, room));

        // The console flushes at each write, so it gets one.
        var text = new StringBuilder();
        while (records.Length >= SlotBytes && MemoryMarshal.Read<int>(records) != 0)
        {
            SiteEntry site = kernel.Satellite.Manifest.Sites[Take(ref records) >> 32];
            var values = new object?[site.Arguments.Length];
            for (int i = 0; i < values.Length; i++)
            {
                Type type = SiteValues.TypeOf(kernel.Satellite, site.Arguments[i]);
                values[i] = type == typeof(string) ? TakeString(ref records) : SiteValues.Box(type, Take(ref records));
            }
            if (site.IsForListeners)
            {
                Tell(string.Format(site.Format ?? "", values), site.EndsLine);
                continue;
            }
            text.AppendFormat(Console.Out.FormatProvider, site.Format ?? "", values);
            if (site.EndsLine) text.Remove(text.Length - 1, 1).Append(Console.Out.NewLine);
        }
        Console.Out.Write(text.ToString());
        if (tried > room)
            Console.Error.WriteLine(
                $"hybridizer: some output of {kernel.Name} was dropped. Set HybRunner.LogBytes to at least" +
                $" {tried + HeaderBytes} to keep it all.");
    }

    static void Tell(string text, bool endsLine)
    {
        if (endsLine) Trace.WriteLine(text[..^1]);
        else Trace.Write(text);
    }

    static ReadOnlySpan<byte> Fetch(Gpu? gpu, IntPtr address, int count)
    {
        if (gpu == null) return new ReadOnlySpan<byte>((void*)address, count);
        var copy = new byte[count];
        gpu.Stager.Download(ref Bytes.OfArray(copy), address, count);
        return copy;
    }

    static long Take(ref ReadOnlySpan<byte> records)
    {
        long slot = MemoryMarshal.Read<long>(records);
        records = records[SlotBytes..];
        return slot;
    }

    static string? TakeString(ref ReadOnlySpan<byte> records)
    {
        int length = (int)Take(ref records);
        if (length < 0) return null;
        string text = new(MemoryMarshal.Cast<byte, char>(records[..(2 * length)]));
        records = records[(int)Bytes.Align(2 * length, SlotBytes)..];
        return text;
    }
}
