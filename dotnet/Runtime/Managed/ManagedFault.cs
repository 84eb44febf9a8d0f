using System.Diagnostics;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Makes an exception of a kernel that ran as .NET code look like a <see cref="Fault"/>'s. It keeps its stack trace.</summary>
internal static class ManagedFault
{
    // Nothing public changes a message, and a new exception would lose the fields of the application's class.
    static readonly FieldInfo? MessageField = typeof(Exception).GetField("_message", Satellite.Declared);

    public static Exception Locate(Exception error, dim3 block, dim3 thread)
    {
        while (error is AggregateException { InnerException: { } inner } && IsThrownByDotnet(error)) error = inner;
        if (error is CudaException || error.Data.IsReadOnly || error.Data.Contains("Block")) return error;

        StackFrame? frame = Array.Find(
            new StackTrace(error, fNeedFileInfo: true).GetFrames(),
            frame => frame.GetMethod() is { DeclaringType: { } owner } && MethodCode.IsApplications(owner));
        string place = "";
        if (frame?.GetFileName() is { } file)
        {
            (error.Data["File"], error.Data["Line"]) = (file, frame.GetFileLineNumber());
            place = $"at {file}:{frame.GetFileLineNumber()}, ";
        }
        if (frame?.GetMethod() is { } method) place += $"in {MethodCode.NameOf(method)}, ";
        (error.Data["Block"], error.Data["Thread"]) = (block, thread);
        MessageField?.SetValue(error, $"{MessageField.GetValue(error) ?? error.Message} [{place}block {block}, thread {thread}]");
        return error;
    }

    static bool IsThrownByDotnet(Exception error) => error.TargetSite?.DeclaringType is not { } owner || !MethodCode.IsApplications(owner);
}
