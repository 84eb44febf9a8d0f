using Hybridizer.Runtime.CUDAImports;

public class Kernels
{
    [EntryPoint]
    public static void Sums(float[] values, int width)
    {
        float[] tile = new SharedMemoryAllocator<float>().allocate(blockDim.x * width);
        int row = threadIdx.x * width;
        for (int k = 0; k < 4; k++) tile[row + k] = values[k];
        CUDAIntrinsics.__syncthreads();
        for (int k = 0; k < width; k++) values[threadIdx.x] += tile[row + k];
    }
}
