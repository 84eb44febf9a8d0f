//: hyb::collective_run [host]
//: needs: hyb::launch hyb::limited hyb::run hyb::collective_arguments hyb::collective_step
namespace hyb {
// Lays a collective's buffers out in the workspace, and queues its steps until one fails. A query only measures.
// Our runtime does the same from the manifest, in dotnet/Runtime/Collectives.
struct collective_run {
    struct span {
        void* start;
        long long bytes = 0;
    };

    launch* l;
    const collective_arguments& a;
    const int count = a.count, k = a.k < a.count ? a.k : a.count;
    const span none = {}, items = {a.items}, values = {a.values};
    const span results = {a.results}, result_values = {a.result_values};
    long long used = 0;
    bool has_queued = false;
    cudaError_t status = cudaSuccess;

    static int tiles(int length, int tile, int most = 0x7FFFFFFF) {
        return (int)limited((length - 1LL) / tile + 1, 1, most);
    }

    span take(long long bytes) {
        const span taken = {(void*)((size_t)l->workspace + used), (bytes + 255) / 256 * 256};
        used += taken.bytes;
        return taken;
    }

    // `arrays` are those of a `collective_step`, in its order.
    template <auto Kernel, class... Operands>
    void queue(int blocks, int threads, int shared_bytes, const span (&arrays)[5], int length, int limit, int pass,
               Operands... operands) {
        static thread_local kernel_limits limits;
        if (status || (status = query_limits((const void*)Kernel, &limits)) || l->flags & query_flag) return;
        if (shared_bytes + limits.kernel.sharedSizeBytes > 48 << 10)
            cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limits.shared_bytes);
        const collective_step step = {arrays[0].start, arrays[1].start, arrays[2].start, arrays[3].start,
                                      arrays[4].start, a.count_at, arrays[4].bytes, length, limit, pass};
        cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
        early.val.programmaticStreamSerializationAllowed = 1;
        int driver = 0;
        cudaDriverGetVersion(&driver);
        const bool starts_early = has_queued && limits.kernel.ptxVersion >= 90 && driver >= 12030;
        cudaLaunchConfig_t config = {dim3(blocks), dim3(threads), (size_t)shared_bytes, (cudaStream_t)l->stream, &early,
                                     starts_early};
        status = cudaLaunchKernelEx(&config, Kernel, step, operands...);
        has_queued = true;
    }

    int finish() {
        if (l->flags & query_flag) l->workspace_bytes = used;
        return checked(l, status);
    }
};
}
