using System.Diagnostics;
using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host
{
    /// <summary>The place in the application's code that has called the device API.</summary>
    /// <param name="Method">Null where .NET cannot tell.</param>
    /// <param name="Depth">How many calls of that method are under way.</param>
    /// <param name="Offset">In its IL. It is only approximate in optimised code.</param>
    internal readonly record struct Caller(MethodBase? Method, int Depth, int Offset)
    {
        /// <summary>Equal for one place, and less for an earlier one in the same method.</summary>
        public (int Method, int Offset) Place => (Method?.GetHashCode() ?? 0, Offset);

        public static Caller Find()
        {
            Caller found = default;
            foreach (StackFrame frame in new StackTrace(fNeedFileInfo: false).GetFrames())
            {
                MethodBase? method = frame.GetMethod();
                if (method == null || method.DeclaringType?.Assembly == typeof(Caller).Assembly) continue;
                if (found.Method == null) found = new(method, 1, frame.GetILOffset());
                else if (found.Method == method) found = found with { Depth = found.Depth + 1 };
            }
            return found;
        }
    }
}

namespace System.Security
{
    /// <summary>
    /// The C# compiler knows this by its name, and tells the JIT not to inline the method or its callers, so that the method
    /// finds the same caller before and after they are optimised.
    /// </summary>
    [AttributeUsage(AttributeTargets.Method)]
    internal sealed class DynamicSecurityMethodAttribute : Attribute;
}
