using System.Reflection;

// The compiler tells this runtime from upstream's, which has the same name, by this entry.
[assembly: AssemblyMetadata("OpenHybridizer", "1")]
