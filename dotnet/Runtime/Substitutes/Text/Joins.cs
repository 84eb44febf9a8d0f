using System.Text;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>Joins sequences. As the hole of an interpolated string, that is compiled only where a real string is needed.</summary>
[SubstituteFor("System.String")]
internal static class Joins
{
    public static string Join<T>(string? separator, IEnumerable<T> values) => Joined(separator, values);

    public static string Join<T>(char separator, IEnumerable<T> values) => Joined($"{separator}", values);

    public static string Join(string? separator, IEnumerable<string?> values) => Joined(separator, values);

    public static string Concat<T>(IEnumerable<T> values) => Joined(null, values);

    public static string Concat(IEnumerable<string?> values) => Joined(null, values);

    static string Joined<T>(string? separator, IEnumerable<T> values)
    {
        ArgumentNullException.ThrowIfNull(values);
        return $"{new Joining<T>(separator, values)}";
    }

    readonly struct Joining<T>(string? separator, IEnumerable<T> values)
    {
        [HybNoInline]
        public override string ToString()
        {
            var (text, isFirst) = (new StringBuilder(), true);
            foreach (T value in values)
            {
                if (!isFirst) text.Append(separator);
                string piece = $"{value}";
                text.Append(piece);
                isFirst = false;
            }
            return text.ToString();
        }
    }
}

/// <summary>.NET's own code for these brings all the number formats with it, and the line ending of the system that built the kernels.</summary>
[SubstituteFor("System.Text.StringBuilder")]
internal static class Appends
{
    public static StringBuilder Append(StringBuilder text, int value) => text.Append(Texts.OfSigned(value, null));

    public static StringBuilder Append(StringBuilder text, long value) => text.Append(Texts.OfSigned(value, null));

    public static StringBuilder Append(StringBuilder text, uint value) => text.Append(Texts.OfUnsigned(value));

    public static StringBuilder Append(StringBuilder text, ulong value) => text.Append(Texts.OfUnsigned(value));

    public static StringBuilder AppendLine(StringBuilder text) => text.Append(Environment.NewLine);

    public static StringBuilder AppendLine(StringBuilder text, string? value) => text.Append(value).AppendLine();

    public static StringBuilder AppendLine(StringBuilder text, ref StringBuilder.AppendInterpolatedStringHandler _) => text.AppendLine();
}
