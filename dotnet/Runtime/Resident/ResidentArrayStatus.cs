namespace Hybridizer.Runtime.CUDAImports;

/// <summary>Which copy of a resident array is stale.</summary>
public enum ResidentArrayStatus
{
    NoAction,
    DeviceNeedsRefresh,
    HostNeedsRefresh,
}

/// <summary>Another name for <see cref="ResidentArrayStatus"/>, which converts both ways.</summary>
public readonly struct FloatResidentArrayStatus
{
    public const ResidentArrayStatus NoAction = ResidentArrayStatus.NoAction;
    public const ResidentArrayStatus DeviceNeedsRefresh = ResidentArrayStatus.DeviceNeedsRefresh;
    public const ResidentArrayStatus HostNeedsRefresh = ResidentArrayStatus.HostNeedsRefresh;

    readonly ResidentArrayStatus status;

    FloatResidentArrayStatus(ResidentArrayStatus status) => this.status = status;

    public static implicit operator FloatResidentArrayStatus(ResidentArrayStatus status) => new(status);
    public static implicit operator ResidentArrayStatus(FloatResidentArrayStatus alias) => alias.status;

    public override string ToString() => status.ToString();
}
