namespace Hybridizer.Runtime.CUDAImports.Host;

// Cancellation tokens, which are the one thing that a kernel sees the host change.
internal sealed partial class Marshaller
{
    public readonly SentTokens Tokens = new();

    IntPtr SendTokenSource(CancellationTokenSource source)
    {
        if (source.GetType().Assembly != typeof(CancellationTokenSource).Assembly)
            throw CannotSend($"its source is a {source.GetType()}, and only .NET's own can cross");
        if (capture != null) throw CannotSend("a graph would outlive the call that watches this token");
        ClassLayout layout = kernel.ClassOf(SentTokens.AnySource) ?? throw CannotSend(Absence.Of(source.GetType(), kernel.Satellite));
        // The call has to wait, to pass a cancellation on.
        HasResults = true;
        return Tokens.AddressOf(source, layout.Entry.Id, Pack);
    }
}
