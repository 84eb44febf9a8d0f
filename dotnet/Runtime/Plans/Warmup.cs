using System.Reflection;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The JIT takes tens of milliseconds over the code that carries plans out. That is done on another thread, while the
/// application is still starting CUDA and making its data.
/// </summary>
internal static class Warmup
{
    static int hasStarted, hasStartedProfile;

    public static void Start()
    {
        if (Environment.ProcessorCount > 1 && Interlocked.Exchange(ref hasStarted, 1) == 0)
            new Thread(Compile) { IsBackground = true, Name = "Hybridizer warm-up" }.Start();
    }

    /// <summary>To make the profile's instruments takes as long, though nothing may ever listen to them.</summary>
    public static void StartProfile()
    {
        if (Environment.ProcessorCount > 1 && Interlocked.Exchange(ref hasStartedProfile, 1) == 0)
            new Thread(static () => _ = Profile.IsOn) { IsBackground = true, Name = "Hybridizer warm-up" }.Start();
    }

    static void Compile()
    {
        Type[] types =
        [
            typeof(Routine), typeof(Machine), typeof(Launcher), typeof(Step), typeof(KernelLaunch), typeof(Geometry),
            typeof(Plan), typeof(PlanRun), typeof(StepRecorder), typeof(Batch), typeof(Submitter), typeof(Guesses),
            typeof(GraphCache), typeof(Graph),
        ];
        foreach (Type type in types)
            foreach (MethodInfo method in type.GetMethods(Satellite.Declared))
                if (method.MethodImplementationFlags.HasFlag(MethodImplAttributes.AggressiveOptimization))
                    RuntimeHelpers.PrepareMethod(method.MethodHandle);
    }
}
