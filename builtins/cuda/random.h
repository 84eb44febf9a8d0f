//: hyb::here_and_now [device]
namespace hyb {
// Differs for each thread of each launch, and from run to run.
struct here_and_now {
    unsigned long long words[4];

    __device__ here_and_now() {
        unsigned multiprocessor;
        asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(words[0]));
        words[1] = clock64();
        words[2] = blockIdx.x | (unsigned long long)(blockIdx.y | blockIdx.z << 16) << 32;
        words[3] = threadIdx.x | threadIdx.y << 10 | threadIdx.z << 20 | (unsigned long long)multiprocessor << 32;
    }
};
}
