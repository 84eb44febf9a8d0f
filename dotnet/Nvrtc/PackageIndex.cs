using System.Net;
using System.Net.Http.Headers;
using System.Text;
using System.Text.RegularExpressions;

namespace Hybridizer.Nvrtc;

/// <summary>Where wheels come from: PyPI, a mirror of it, or a folder. .NET's client follows the system's proxy settings.</summary>
sealed class PackageIndex : IDisposable
{
    public const string Variable = "HYBRIDIZER_PYPI";

    /// <summary>A mirror may fetch a whole file before it sends any.</summary>
    static readonly TimeSpan longestSilence = TimeSpan.FromMinutes(3);

    readonly Uri root;
    readonly HttpClient client = new(new SocketsHttpHandler
    {
        ConnectTimeout = TimeSpan.FromSeconds(15),
        DefaultProxyCredentials = CredentialCache.DefaultCredentials,
    })
    { Timeout = longestSilence };

    public PackageIndex()
    {
        string place = Installation.Setting(Variable) ?? Installation.Setting("PIP_INDEX_URL") ?? "https://pypi.org/simple";
        root = Uri.TryCreate(place.TrimEnd('/') + "/", UriKind.Absolute, out Uri? address) && address.Scheme is "http" or "https" or "file"
            ? address
            : new Uri(Path.GetFullPath(place));
    }

    /// <summary>Without the password that it may hold.</summary>
    public override string ToString() => root.IsFile ? root.LocalPath : $"{root.Scheme}://{root.Authority}{root.AbsolutePath}";

    public void Dispose() => client.Dispose();

    public void Fetch(Wheel wheel, string suffix, Stream to)
    {
        bool IsWanted(string path) => Path.GetFileName(path).StartsWith(wheel.Prefix) && path.EndsWith(suffix);
        var missing = new FileNotFoundException($"it has no {wheel.Prefix}*{suffix}");
        if (root.IsFile)
        {
            using FileStream file = File.OpenRead(Array.Find(Directory.GetFiles(root.LocalPath), IsWanted) ?? throw missing);
            file.CopyTo(to);
            return;
        }
        using HttpResponseMessage page = Get(new Uri(root, wheel.Package + "/"));
        Uri address = Regex.Matches(page.Content.ReadAsStringAsync().GetAwaiter().GetResult(), @"href=[""']([^""'#]+)")
            .Select(link => new Uri(page.RequestMessage!.RequestUri!, WebUtility.HtmlDecode(link.Groups[1].Value)))
            .FirstOrDefault(link => IsWanted(link.AbsolutePath)) ?? throw missing;
        using HttpResponseMessage response = Get(address);
        Copy(response.Content, to, wheel.Package).GetAwaiter().GetResult();
    }

    HttpResponseMessage Get(Uri address)
    {
        var request = new HttpRequestMessage(HttpMethod.Get, address);
        request.Headers.Accept.ParseAdd("text/html, */*;q=0.1");
        if (root.UserInfo != "" && (address.Scheme, address.Authority) == (root.Scheme, root.Authority))
            request.Headers.Authorization = new AuthenticationHeaderValue(
                "Basic", Convert.ToBase64String(Encoding.UTF8.GetBytes(Uri.UnescapeDataString(root.UserInfo))));
        return client.Send(request, HttpCompletionOption.ResponseHeadersRead).EnsureSuccessStatusCode();
    }

    /// <summary>A terminal gets one line that counts up, and a log a line for each quarter of a large file.</summary>
    static async Task Copy(HttpContent content, Stream to, string name)
    {
        long total = content.Headers.ContentLength ?? 0, step = Console.IsErrorRedirected ? 25 : 1, shown = 0;
        await using Stream from = await content.ReadAsStreamAsync();
        using var silence = new CancellationTokenSource(longestSilence);
        var buffer = new byte[1 << 18];
        while (await from.ReadAsync(buffer, silence.Token) is > 0 and var count)
        {
            silence.CancelAfter(longestSilence);
            to.Write(buffer, 0, count);
            long percent = total < 10_000_000 ? 0 : 100 * to.Length / total / step * step;
            if (percent == shown) continue;
            string end = Console.IsErrorRedirected || percent == 100 ? "\n" : "\r";
            Console.Error.Write($"hybridizer: {name}: {shown = percent}% of {total / 1_000_000} MB{end}");
        }
    }
}
