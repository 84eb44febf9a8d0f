using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Does what a collective's export does, from the manifest and through the driver, or else calls the export.
/// </summary>
internal sealed unsafe class CollectiveLauncher
{
    /// <summary><c>hyb::collective_step</c>, which docs/satellite.md describes.</summary>
    [StructLayout(LayoutKind.Sequential)]
    struct StepArguments
    {
        public IntPtr From, FromValues, To, ToValues, State, CountAt;
        public long StateBytes;
        public int Count, Limit, Pass;
    }

    const int FirstBuffer = 5;

    readonly delegate* unmanaged<Launch*, CollectiveCall.Arguments*, int> export;
    readonly Satellite? satellite;
    readonly FormEntry[] forms = [];
    /// <summary>The kernels of each form's steps, for each GPU that has needed them.</summary>
    readonly DeviceFunction[]?[,]? loaded;

    public CollectiveLauncher(IntPtr export) =>
        this.export = (delegate* unmanaged<Launch*, CollectiveCall.Arguments*, int>)export;

    CollectiveLauncher(Satellite satellite, FormEntry[] forms)
    {
        (this.satellite, this.forms) = (satellite, forms);
        loaded = new DeviceFunction[forms.Length, Driver.DeviceCount][];
    }

    public static CollectiveLauncher Of(Satellite satellite, CollectiveEntry entry) =>
        Launcher.Serves(satellite) && entry.Forms.Length > 0
            ? new(satellite, entry.Forms)
            : new(satellite.Export(entry.Symbol));

    /// <summary>A query only sets the workspace's size.</summary>
    [MethodImpl(Call.Hot)]
    public cudaError_t Run(Launch* launch, CollectiveCall.Arguments* arguments, Gpu? gpu)
    {
        if (export != null)
        {
            VectorRegisters.ClearUpperHalves();
            return (cudaError_t)export(launch, arguments);
        }
        int count = arguments->Count, k = Math.Min(arguments->K, count), chosen = 0;
        while (!forms[chosen].Fits(count, k)) chosen++;
        FormEntry form = forms[chosen];
        cudaError_t error = Load(chosen, gpu!, out DeviceFunction[] functions);
        if (error != 0) return launch->Fail(error);

        // Each buffer ends where the next starts.
        IntPtr* arrays = stackalloc IntPtr[FirstBuffer + form.Buffers.Length + 1];
        (arrays[0], arrays[1], arrays[2]) = (0, arguments->Items, arguments->Values);
        (arrays[3], arrays[4], arrays[FirstBuffer]) = (arguments->Results, arguments->ResultValues, launch->Workspace);
        IntPtr* end = arrays + FirstBuffer;
        foreach (BufferEntry buffer in form.Buffers)
        {
            end[1] = *end + (nint)buffer.Size(count, k);
            end++;
        }
        if ((launch->Flags & Launch.Query) != 0)
        {
            launch->WorkspaceBytes = *end - launch->Workspace;
            return 0;
        }

        StepArguments own = new() { CountAt = arguments->CountAt };
        void** parameters = stackalloc void*[] { &own, arguments->Op, arguments->Initial };
        if (arguments->Op == null) parameters[1] = arguments->Initial;
        for (int i = 0; i < form.Steps.Length; i++)
        {
            CollectiveStepEntry step = form.Steps[i];
            int[] at = step.Arrays;
            (own.From, own.FromValues) = (arrays[at[0]], arrays[at[1]]);
            (own.To, own.ToValues) = (arrays[at[2]], arrays[at[3]]);
            (own.State, own.StateBytes) = (arrays[at[4]], at[4] < FirstBuffer ? 0 : arrays[at[4] + 1] - arrays[at[4]]);
            (own.Count, own.Limit, own.Pass) = (step.Blocks.Length(count, k), step.IsLimitedToK ? k : count, step.Pass);
            var kernel = new KernelLaunch
            {
                Function = functions[i].Handle,
                Grid = new dim3(step.Blocks.Count(count, k), 1, 1),
                Block = new dim3(step.Threads, 1, 1),
                SharedBytes = step.SharedBytes,
                StartsEarly = i > 0 && functions[i].CanStartEarly,
            };
            if ((error = kernel.Queue(parameters, launch->Stream)) != 0) return launch->Fail(error);
        }
        return 0;
    }

    cudaError_t Load(int form, Gpu gpu, out DeviceFunction[] functions)
    {
        // A reset makes another Gpu with the same number.
        functions = loaded![form, gpu.Ordinal] ?? [];
        if (functions is [var first, ..] && first.Gpu == gpu) return 0;

        CollectiveStepEntry[] steps = forms[form].Steps;
        functions = new DeviceFunction[steps.Length];
        for (int i = 0; i < steps.Length; i++)
        {
            cudaError_t error = DeviceFunction.TryLoad(satellite!, steps[i].Function, gpu, out functions[i]!);
            if (error != 0) return error;
            functions[i].Allow(steps[i].SharedBytes);
        }
        loaded[form, gpu.Ordinal] = functions;
        return 0;
    }
}
