using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>One launch: of the first copy of a kernel whose guard holds.</summary>
internal sealed unsafe class Step
{
    public readonly StepEntry Entry;
    public readonly KernelCopy General;
    /// <summary>For its arguments, the fields that the host reads, and the variables of its routines.</summary>
    public readonly int FrameBytes;
    /// <summary>Where the arguments and the fields end.</summary>
    public readonly int ParameterBytes;

    readonly KernelCopy[] faster;

    public Step(Satellite satellite, StepEntry entry)
    {
        Cover? cover = entry.Cover == null ? null : new Cover(satellite.Manifest, entry.Cover, entry.Size);
        KernelCopy[] copies = Array.ConvertAll(entry.Copies, copy => new KernelCopy(satellite, entry, copy, cover));
        (Entry, faster, General) = (entry, copies[..^1], copies[^1]);
        foreach (KernelCopy copy in copies)
        {
            FrameBytes = Math.Max(FrameBytes, copy.FrameBytes);
            ParameterBytes = Math.Max(ParameterBytes, copy.ParameterBytes);
        }
    }

    /// <summary>The frame starts with the arguments, and gains the fields.</summary>
    [MethodImpl(Call.Hot)]
    public KernelCopy Choose(Launch* launch, byte* frame)
    {
        bool hasFields = Entry.Fields.Length == 0 || TryReadFields(Entry.Fields, launch, frame);
        foreach (KernelCopy copy in faster)
            if (copy.Fits(launch, frame, hasFields)) return copy;
        return General;
    }

    /// <summary>Gives false if the host has no copy of some holder. The field of a null one is zero.</summary>
    [MethodImpl(Call.Hot)]
    public static bool TryReadFields(HostFieldEntry[] fields, Launch* launch, byte* frame)
    {
        foreach (HostFieldEntry field in fields)
        {
            var to = new Span<byte>(frame + field.To, field.Size);
            bool isEmpty = field.IsFirstRow && *(int*)(frame + field.Holder + sizeof(IntPtr)) == 0;
            IntPtr holder = isEmpty ? 0 : *(IntPtr*)(frame + field.Holder);
            byte* image = launch->HostCopyOf(holder);
            if (holder == 0) to.Clear();
            else if (image == null) return false;
            else new Span<byte>(image + field.Offset, field.Size).CopyTo(to);
        }
        return true;
    }
}
