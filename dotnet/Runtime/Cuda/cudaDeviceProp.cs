using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports.Host;
using static Hybridizer.Runtime.CUDAImports.cudaDeviceAttr;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>A GPU's properties, under CUDA's names. One that the driver does not know is zero.</summary>
public struct cudaDeviceProp
{
    /// <summary>The name, with no trailing zeros: <c>new string(prop.name)</c>.</summary>
    public char[] name;
    /// <summary>Sixteen bytes, one in each element.</summary>
    public char[] uuid;
    public int[] maxThreadsDim;
    public int[] maxGridSize;
    public size_t totalGlobalMem;
    public size_t sharedMemPerBlock;
    public size_t sharedMemPerBlockOptin;
    public size_t sharedMemPerMultiprocessor;
    public size_t reservedSharedMemPerBlock;
    public size_t totalConstMem;
    public size_t memPitch;
    public size_t textureAlignment;
    public int major;
    public int minor;
    public int multiProcessorCount;
    public int warpSize;
    public int regsPerBlock;
    public int regsPerMultiprocessor;
    public int maxThreadsPerBlock;
    public int maxThreadsPerMultiProcessor;
    public int maxBlocksPerMultiProcessor;
    public int clockRate;
    public int memoryClockRate;
    public int memoryBusWidth;
    public int l2CacheSize;
    public int persistingL2CacheMaxSize;
    public int deviceOverlap;
    public int asyncEngineCount;
    public int concurrentKernels;
    public int kernelExecTimeoutEnabled;
    public int integrated;
    public int canMapHostMemory;
    public int computeMode;
    public int ECCEnabled;
    public int pciBusID;
    public int pciDeviceID;
    public int pciDomainID;
    public int tccDriver;
    public int unifiedAddressing;
    public int streamPrioritiesSupported;
    public int globalL1CacheSupported;
    public int localL1CacheSupported;
    public int managedMemory;
    public int concurrentManagedAccess;
    public int pageableMemoryAccess;
    public int isMultiGpuBoard;
    public int multiGpuBoardGroupID;
    public int hostNativeAtomicSupported;
    public int singleToDoublePrecisionPerfRatio;
    public int computePreemptionSupported;
    public int cooperativeLaunch;
    public int hostRegisterSupported;
    public int memoryPoolsSupported;
    public int clusterLaunch;

    internal unsafe cudaDeviceProp(int device)
    {
        int Get(cudaDeviceAttr attribute) =>
            Driver.cuDeviceGetAttribute(out int value, attribute, device) == 0 ? value : 0;

        byte* text = stackalloc byte[256];
        Driver.cuDeviceGetName(text, 255, device);
        name = Marshal.PtrToStringUTF8((IntPtr)text)!.ToCharArray();
        Driver.cuDeviceGetUuid(text, device);
        uuid = Array.ConvertAll(new Span<byte>(text, 16).ToArray(), unit => (char)unit);
        maxThreadsDim = [Get(cudaDevAttrMaxBlockDimX), Get(cudaDevAttrMaxBlockDimY), Get(cudaDevAttrMaxBlockDimZ)];
        maxGridSize = [Get(cudaDevAttrMaxGridDimX), Get(cudaDevAttrMaxGridDimY), Get(cudaDevAttrMaxGridDimZ)];
        Driver.cuDeviceTotalMem_v2(out totalGlobalMem, device);
        sharedMemPerBlock = Get(cudaDevAttrMaxSharedMemoryPerBlock);
        sharedMemPerBlockOptin = Get(cudaDevAttrMaxSharedMemoryPerBlockOptin);
        sharedMemPerMultiprocessor = Get(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
        reservedSharedMemPerBlock = Get(cudaDevAttrReservedSharedMemoryPerBlock);
        totalConstMem = Get(cudaDevAttrTotalConstantMemory);
        memPitch = Get(cudaDevAttrMaxPitch);
        textureAlignment = Get(cudaDevAttrTextureAlignment);
        major = Get(cudaDevAttrComputeCapabilityMajor);
        minor = Get(cudaDevAttrComputeCapabilityMinor);
        multiProcessorCount = Get(cudaDevAttrMultiProcessorCount);
        warpSize = Get(cudaDevAttrWarpSize);
        regsPerBlock = Get(cudaDevAttrMaxRegistersPerBlock);
        regsPerMultiprocessor = Get(cudaDevAttrMaxRegistersPerMultiprocessor);
        maxThreadsPerBlock = Get(cudaDevAttrMaxThreadsPerBlock);
        maxThreadsPerMultiProcessor = Get(cudaDevAttrMaxThreadsPerMultiProcessor);
        maxBlocksPerMultiProcessor = Get(cudaDevAttrMaxBlocksPerMultiprocessor);
        clockRate = Get(cudaDevAttrClockRate);
        memoryClockRate = Get(cudaDevAttrMemoryClockRate);
        memoryBusWidth = Get(cudaDevAttrGlobalMemoryBusWidth);
        l2CacheSize = Get(cudaDevAttrL2CacheSize);
        persistingL2CacheMaxSize = Get(cudaDevAttrMaxPersistingL2CacheSize);
        deviceOverlap = Get(cudaDevAttrGpuOverlap);
        asyncEngineCount = Get(cudaDevAttrAsyncEngineCount);
        concurrentKernels = Get(cudaDevAttrConcurrentKernels);
        kernelExecTimeoutEnabled = Get(cudaDevAttrKernelExecTimeout);
        integrated = Get(cudaDevAttrIntegrated);
        canMapHostMemory = Get(cudaDevAttrCanMapHostMemory);
        computeMode = Get(cudaDevAttrComputeMode);
        ECCEnabled = Get(cudaDevAttrEccEnabled);
        pciBusID = Get(cudaDevAttrPciBusId);
        pciDeviceID = Get(cudaDevAttrPciDeviceId);
        pciDomainID = Get(cudaDevAttrPciDomainId);
        tccDriver = Get(cudaDevAttrTccDriver);
        unifiedAddressing = Get(cudaDevAttrUnifiedAddressing);
        streamPrioritiesSupported = Get(cudaDevAttrStreamPrioritiesSupported);
        globalL1CacheSupported = Get(cudaDevAttrGlobalL1CacheSupported);
        localL1CacheSupported = Get(cudaDevAttrLocalL1CacheSupported);
        managedMemory = Get(cudaDevAttrManagedMemory);
        concurrentManagedAccess = Get(cudaDevAttrConcurrentManagedAccess);
        pageableMemoryAccess = Get(cudaDevAttrPageableMemoryAccess);
        isMultiGpuBoard = Get(cudaDevAttrIsMultiGpuBoard);
        multiGpuBoardGroupID = Get(cudaDevAttrMultiGpuBoardGroupID);
        hostNativeAtomicSupported = Get(cudaDevAttrHostNativeAtomicSupported);
        singleToDoublePrecisionPerfRatio = Get(cudaDevAttrSingleToDoublePrecisionPerfRatio);
        computePreemptionSupported = Get(cudaDevAttrComputePreemptionSupported);
        cooperativeLaunch = Get(cudaDevAttrCooperativeLaunch);
        hostRegisterSupported = Get(cudaDevAttrHostRegisterSupported);
        memoryPoolsSupported = Get(cudaDevAttrMemoryPoolsSupported);
        clusterLaunch = Get(cudaDevAttrClusterLaunch);
    }
}
