using System;

namespace Hybridizer.Runtime.CUDAImports;

// Programs written for Hybridizer carry these hints. The compiler works the same facts out for itself.

/// <summary>Has no effect: generics need no registration.</summary>
public class HybridTemplateConceptAttribute : Attribute;

/// <summary>Has no effect.</summary>
public class HybridArithmeticFunctionAttribute : Attribute;

/// <summary>Has no effect.</summary>
public class HybridNakedFunctionAttribute : Attribute;

/// <summary>Has no effect.</summary>
public class SerialVectorizeAttribute : Attribute;

/// <summary>Has no effect.</summary>
public class DontVectorizeAttribute : Attribute;
