using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Substitutes;

/// <summary>
/// One thread runs the factory while the others wait, whatever the mode. .NET's own code would queue them all at a lock.
/// </summary>
[SubstituteFor("System.Lazy`1")]
internal static class Lazies
{
    public static void Construct<T>(Lazy<T> lazy) => Construct(lazy, LazyThreadSafetyMode.ExecutionAndPublication);

    public static void Construct<T>(Lazy<T> lazy, bool isThreadSafe) =>
        Construct(lazy, isThreadSafe ? LazyThreadSafetyMode.ExecutionAndPublication : LazyThreadSafetyMode.None);

    // With a factory, T's constructor is compiled only for a Lazy that uses it.
    public static void Construct<T>(Lazy<T> lazy, LazyThreadSafetyMode mode) =>
        Inside<T>.Construct(lazy, static () => Activator.CreateInstance<T>(), mode);

    /// <summary>The state is null once there is a value. While a thread makes that, it is the thread's odd number.</summary>
    public static T CreateValue<T>(Lazy<T> lazy)
    {
        ref long state = ref Inside<T>.State(lazy);
        long own = 2 * ThreadIdentity() + 1;
        int waits = 0;
        for (long seen; (seen = Volatile.Read(ref state)) != 0;)
        {
            if (seen == own) throw new InvalidOperationException("The factory of a Lazy has asked for its own Value.");
            if (seen % 2 != 0) Waiting.ForOtherThread(waits++);
            else if (Interlocked.CompareExchange(ref state, own, seen) == seen) Create(lazy, seen);
        }
        return Inside<T>.Value(lazy);
    }

    static void Create<T>(Lazy<T> lazy, long state)
    {
        try
        {
            Inside<T>.Value(lazy) = (Inside<T>.Factory(lazy) ?? throw new NotSupportedException(
                "A kernel cannot create the value of a Lazy that the host made with no factory, or that has failed. Read its Value on the host first."))();
            (Inside<T>.Factory(lazy), state) = (null, 0);
        }
        finally
        {
            Volatile.Write(ref Inside<T>.State(lazy), state);
        }
    }

    [IntrinsicFunction("hyb::thread_identity")]
    static long ThreadIdentity() => Environment.CurrentManagedThreadId;

    static class Inside<T>
    {
        [UnsafeAccessor(UnsafeAccessorKind.Method, Name = ".ctor")]
        public static extern void Construct(Lazy<T> lazy, Func<T> factory, LazyThreadSafetyMode mode);

        [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_state")]
        public static extern ref long State(Lazy<T> lazy);

        [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_factory")]
        public static extern ref Func<T>? Factory(Lazy<T> lazy);

        [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_value")]
        public static extern ref T Value(Lazy<T> lazy);
    }
}
