namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Lets one thread go on, once. Unlike .NET's slim events it never spins, since hundreds wait for one core.</summary>
internal sealed class Signal
{
    readonly object gate = new();
    bool isSet;

    public void Set()
    {
        lock (gate)
        {
            isSet = true;
            Monitor.Pulse(gate);
        }
    }

    public bool Wait(int milliseconds = Timeout.Infinite)
    {
        lock (gate)
        {
            if (!isSet) Monitor.Wait(gate, milliseconds);
            (bool wasSet, isSet) = (isSet, false);
            return wasSet;
        }
    }
}
