using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The exports that load kernels and launch them, one by one or as a graph.
internal static unsafe partial class Driver
{
    public enum FunctionAttribute
    {
        MaxThreads = 0, StaticSharedBytes = 1, LocalBytes = 3, PtxVersion = 5, MaxDynamicSharedBytes = 8,
    }

    [DllImport(Library)] public static extern cudaError_t cuModuleLoadData(out IntPtr module, byte* image);
    [DllImport(Library)] public static extern cudaError_t cuModuleUnload(IntPtr module);
    [DllImport(Library)]
    public static extern cudaError_t cuModuleGetFunction(out IntPtr function, IntPtr module, string name);
    [DllImport(Library)]
    public static extern cudaError_t cuModuleGetGlobal_v2(out IntPtr address, out size_t bytes, IntPtr module, string name);
    [DllImport(Library)]
    public static extern cudaError_t cuFuncGetAttribute(out int value, FunctionAttribute name, IntPtr function);
    [DllImport(Library)]
    public static extern cudaError_t cuFuncSetAttribute(IntPtr function, FunctionAttribute name, int value);
    [DllImport(Library)]
    public static extern cudaError_t cuOccupancyMaxActiveBlocksPerMultiprocessor(
        out int blocks, IntPtr function, int threads, size_t sharedBytes);
    [DllImport(Library)]
    public static extern cudaError_t cuLaunchKernel(
        IntPtr function, int gridX, int gridY, int gridZ, int blockX, int blockY, int blockZ, int sharedBytes,
        IntPtr stream, void** parameters, void** extra);
    [DllImport(Library)]
    public static extern cudaError_t cuLaunchCooperativeKernel(
        IntPtr function, int gridX, int gridY, int gridZ, int blockX, int blockY, int blockZ, int sharedBytes,
        IntPtr stream, void** parameters);

    [DllImport(Library)] public static extern cudaError_t cuGraphCreate(out IntPtr graph, uint flags);
    [DllImport(Library)]
    public static extern cudaError_t cuGraphAddKernelNode(
        out IntPtr node, IntPtr graph, IntPtr* dependences, nint count, in KernelNode kernel);
    [DllImport(Library)]
    public static extern cudaError_t cuGraphAddMemsetNode(
        out IntPtr node, IntPtr graph, IntPtr* dependences, nint count, in MemsetNode memset, IntPtr context);
    [DllImport(Library)]
    public static extern cudaError_t cuGraphKernelNodeSetAttribute(
        IntPtr node, AttributeName name, in AttributeValue value);
    [DllImport(Library)]
    public static extern cudaError_t cuGraphExecKernelNodeSetParams(
        IntPtr executable, IntPtr node, in KernelNode kernel);
    [DllImport(Library)]
    public static extern cudaError_t cuGraphExecMemsetNodeSetParams(
        IntPtr executable, IntPtr node, in MemsetNode memset, IntPtr context);

    // These two need the driver of CUDA 12.3.
    [DllImport(Library)]
    public static extern cudaError_t cuLaunchKernelEx(
        in LaunchConfig config, IntPtr function, void** parameters, void** extra);
    [DllImport(Library)]
    public static extern cudaError_t cuGraphAddDependencies_v2(
        IntPtr graph, in IntPtr from, in IntPtr to, in Edge edge, nint count);

    public enum AttributeName { Cooperative = 2, ProgrammaticSerialization = 6 }

    /// <summary>CUlaunchAttribute.</summary>
    [StructLayout(LayoutKind.Explicit)]
    public struct LaunchAttribute(AttributeName name, int number)
    {
        [FieldOffset(0)] public AttributeName Name = name;
        [FieldOffset(8)] public AttributeValue Value = new(number);
    }

    /// <summary>CUlaunchConfig.</summary>
    [StructLayout(LayoutKind.Sequential)]
    public struct LaunchConfig(
        dim3 grid, dim3 block, int sharedBytes, IntPtr stream, LaunchAttribute* attributes, int count)
    {
        public dim3 Grid = grid, Block = block;
        public int SharedBytes = sharedBytes;
        public IntPtr Stream = stream;
        public LaunchAttribute* Attributes = attributes;
        public int Count = count;
    }

    /// <summary>CUgraphEdgeData, whose last five bytes must be zero.</summary>
    public struct Edge
    {
        public byte FromPort, ToPort, Type;
        public fixed byte Reserved[5];

        public static Edge Programmatic => new() { FromPort = 1, ToPort = 0, Type = 1 };
    }

    /// <summary>CUlaunchAttributeValue, a union.</summary>
    [StructLayout(LayoutKind.Sequential, Size = 64)]
    public struct AttributeValue(int number)
    {
        public int Number = number;
    }

    /// <summary>CUDA_KERNEL_NODE_PARAMS_v1.</summary>
    [StructLayout(LayoutKind.Sequential)]
    public struct KernelNode(IntPtr function, dim3 grid, dim3 block, int sharedBytes, void** parameters)
    {
        public IntPtr Function = function;
        public dim3 Grid = grid, Block = block;
        public int SharedBytes = sharedBytes;
        public void** Parameters = parameters, Extra = null;
    }

    /// <summary>CUDA_MEMSET_NODE_PARAMS, for one row of zeros.</summary>
    [StructLayout(LayoutKind.Sequential)]
    public struct MemsetNode(IntPtr address, long bytes)
    {
        public IntPtr Address = address;
        public long Pitch = 0;
        public uint Value = 0, ElementBytes = 1;
        public long Width = bytes, Height = 1;
    }
}
