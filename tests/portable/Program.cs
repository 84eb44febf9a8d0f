using System;
using Hybridizer.Runtime.CUDAImports;

try
{
    int[] values = new int[4];
    HybRunner.Cuda().For(0, values.Length, i => values[i] = Native.Value(i));
    Console.WriteLine("launched");
}
catch (CudaException error)
{
    Console.WriteLine(error.Message);
}

#if HEADER
[IntrinsicInclude("mine.h")]
#endif
static class Native
{
#if HEADER
    [IntrinsicFunction("mine::value")]
#endif
    public static int Value(int i) => 3 * i;

#if IMPORT
    [System.Runtime.InteropServices.DllImport("Case_CUDA.dll")]
    static extern IntPtr hybridizer_manifest();
#endif
}
