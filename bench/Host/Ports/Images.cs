// Blurs, equalises and labels an image, in stages that each return a new one.
namespace Bench.Ports;

public record Image(int Width, int Height, Memory<byte> Pixels)
{
    public Image(int width, int height) : this(width, height, new byte[width * height]) { }
    public Span<byte> Row(int y) => Pixels.Span.Slice(Math.Clamp(y, 0, Height - 1) * Width, Width);
}

public class Pipeline
{
    static readonly int[] Taps = [1, 4, 6, 4, 1];

    public static int[] Segment(Image image, byte threshold) => Label(Equalise(Blur(image)), threshold);

    static Image Blur(Image source)
    {
        var result = new Image(source.Width, source.Height);
        Parallel.For(0, source.Height, y =>
        {
            Span<byte> row = result.Row(y);
            for (int x = 0; x < row.Length; x++)
            {
                int sum = 0;
                for (int dy = -2; dy <= 2; dy++)
                    for (int dx = -2; dx <= 2; dx++)
                        sum += Taps[dy + 2] * Taps[dx + 2] * source.Row(y + dy)[Math.Clamp(x + dx, 0, row.Length - 1)];
                row[x] = (byte)(sum / 256);
            }
        });
        return result;
    }

    static Image Equalise(Image source)
    {
        var histogram = new int[256];
        Parallel.For(0, source.Height, () => new int[256], (y, _, local) =>
        {
            foreach (byte pixel in source.Row(y)) local[pixel]++;
            return local;
        }, local => { lock (histogram) for (int i = 0; i < 256; i++) histogram[i] += local[i]; });
        long running = 0;
        byte[] table = histogram.Select(count => (byte)((running += count) * 255 / source.Pixels.Length)).ToArray();
        var result = new Image(source.Width, source.Height);
        Parallel.For(0, source.Height, y =>
        {
            Span<byte> from = source.Row(y), to = result.Row(y);
            for (int x = 0; x < to.Length; x++) to[x] = table[from[x]];
        });
        return result;
    }

    // Every bright pixel ends with the least index in its component, and the others with -1.
    static int[] Label(Image image, byte threshold)
    {
        int w = image.Width, h = image.Height;
        int[] labels = Enumerable.Range(0, w * h).Select(i => image.Pixels.Span[i] > threshold ? i : -1).ToArray();
        for (bool changed = true; changed;)
        {
            changed = false;
            Parallel.For(0, h, y =>
            {
                for (int x = 0, i = y * w; x < w; x++, i++)
                {
                    if (labels[i] < 0) continue;
                    int best = labels[labels[i]];
                    foreach (int j in (ReadOnlySpan<int>)[x > 0 ? i - 1 : i, x < w - 1 ? i + 1 : i, y > 0 ? i - w : i, y < h - 1 ? i + w : i])
                        if (labels[j] >= 0) best = Math.Min(best, labels[j]);
                    if (best < labels[i]) { labels[i] = best; changed = true; }
                }
            });
        }
        return labels;
    }
}
