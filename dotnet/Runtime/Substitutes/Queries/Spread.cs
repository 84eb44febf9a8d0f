using System.Diagnostics;

namespace Hybridizer.Runtime.CUDAImports.Substitutes.Queries;

/// <summary>
/// What the code in this namespace tells the compiler, and asks of it. That code is always inlined, and its own
/// subscripts are not checked. <c>src/program/queries</c> calls it, and <c>src/sequential/queries.rs</c> spreads it.
/// </summary>
internal static class Spread
{
    /// <summary>Whether all the marked loops that this test guards can be spread over threads.</summary>
    public static bool Succeeds() => throw new UnreachableException();

    /// <summary>Marks the loop around it: its iterations are independent, if the author's code in them is pure.</summary>
    public static void Loop() => throw new UnreachableException();

    /// <summary>The same, for a loop whose time is that of the author's code, so that it is worth faster copies.</summary>
    public static void TunedLoop() => throw new UnreachableException();

    /// <summary>Marks the loop around it: it only combines terms, which may be taken in any order.</summary>
    public static void Reduction() => throw new UnreachableException();

    /// <summary>Marks the loop around it: one thread runs it, and it is too rarely long to warn of.</summary>
    public static void Alone() => throw new UnreachableException();

    /// <summary>Calls a function so that the queries inside it use the whole GPU too.</summary>
    public static R AtTop<T, R>(Func<T, R> function, T argument) => throw new UnreachableException();

    public static R AtTop<T, U, R>(Func<T, U, R> function, T first, U second) => throw new UnreachableException();

    /// <summary>A new array that need not be zeroed.</summary>
    public static T[] Buffer<T>(int length) => throw new UnreachableException();

    public static ref int VersionOf<T>(List<T> list) => throw new UnreachableException();
}
