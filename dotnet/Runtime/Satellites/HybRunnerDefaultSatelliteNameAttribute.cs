namespace Hybridizer.Runtime.CUDAImports;

/// <summary>On the application's assembly, names the satellite that <c>HybRunner.Cuda()</c> loads.</summary>
[AttributeUsage(AttributeTargets.Assembly)]
public sealed class HybRunnerDefaultSatelliteNameAttribute(string name) : Attribute
{
    public string Name { get; set; } = name;
}
