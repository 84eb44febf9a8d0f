//: hyb::run [host]
//: needs: hyb::launch hyb::refuse hyb::choose_geometry hyb::prepare_services? hyb::reserve_stack?
namespace hyb {
static inline int checked(launch* l, cudaError_t status) {
    if (status != cudaSuccess) refuse(l, "%s (%s)", cudaGetErrorString(status), cudaGetErrorName(status));
    return status;
}

// What one kernel can do on one device. Each host thread keeps its own copy, so no lock is needed.
struct kernel_limits {
    int device = -1, sms, threads_per_sm, shared_bytes;
    cudaFuncAttributes kernel;
};

static inline cudaError_t query_limits(const void* kernel, kernel_limits* limits) {
    int device;
    cudaError_t status = cudaGetDevice(&device);
    if (status || device == limits->device || (status = cudaFuncGetAttributes(&limits->kernel, kernel))) return status;
    cudaDeviceGetAttribute(&limits->sms, cudaDevAttrMultiProcessorCount, device);
    cudaDeviceGetAttribute(&limits->threads_per_sm, cudaDevAttrMaxThreadsPerMultiProcessor, device);
    cudaDeviceGetAttribute(&limits->shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    limits->shared_bytes -= (int)limits->kernel.sharedSizeBytes;
    limits->device = device;
    return cudaSuccess;
}

template <auto Kernel, class Need, class... Arguments>
static int run(launch* l, kernel_info info, Need need, Arguments... arguments) {
    static thread_local kernel_limits limits;
    const void* kernel = (const void*)Kernel;
    if (int status = checked(l, query_limits(kernel, &limits))) return status;

    bool cooperative = l->flags & cooperative_flag || info.traits & syncs_grid || info.kind == geometry::fork;
    auto opt_in = [&] {
        if (l->shared_bytes + limits.kernel.sharedSizeBytes > 48 << 10)
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limits.shared_bytes);
    };
    auto resident_blocks = [&] {
        opt_in();
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&l->blocks_per_sm, kernel,
                                                      (int)volume(l->block) / info.merged_rows, l->shared_bytes);
        return 1LL * l->blocks_per_sm * limits.sms;
    };
    auto blocks = [&] {
        if (cooperative) return resident_blocks();
        return info.kind == geometry::loop && info.iterations >= 0 ? (info.iterations - 1) / l->block[0] + 1
                                                                   : 16LL * limits.sms;
    };
    const int most_threads = (int)limited(limits.kernel.maxThreadsPerBlock * info.merged_rows, 1, 1024);
    if (int status = choose_geometry(l, info, 256, most_threads, limits.shared_bytes, need, blocks)) return status;
    if (l->flags & query_flag) return resident_blocks(), 0;
    opt_in();
#ifdef HYB_RECURSION
    if (info.traits & recurses)
        if (int status = reserve_stack(l, limits.sms * limits.threads_per_sm,
                                       limits.kernel.localSizeBytes + info.stack_margin))
            return status;
#endif

    cudaLaunchAttribute attribute = {cudaLaunchAttributeCooperative};
    attribute.val.cooperative = 1;
    cudaLaunchConfig_t config = {extent(l->grid), extent(l->block), (size_t)l->shared_bytes,
                                 (cudaStream_t)l->stream, &attribute, cooperative};
    config.blockDim.y /= info.merged_rows;
    cudaError_t status;
#ifdef HYB_SERVICES
    if constexpr (!std::is_invocable_v<decltype(Kernel), Arguments...>) {
        services first;
        const bool takes_turns = volume(l->grid) > limits.sms || l->flags & step_flag;
        long long concurrent = takes_turns ? limits.sms * limits.threads_per_sm : 0;
        if (int refused = prepare_services(l, info, concurrent, &first)) return refused;
        status = cudaLaunchKernelEx(&config, Kernel, first, arguments...);
    } else
#endif
    status = cudaLaunchKernelEx(&config, Kernel, arguments...);
    if (status == cudaErrorCooperativeLaunchTooLarge)
        return refuse(l,
                      "a kernel that synchronizes the grid can have %lld blocks of this size on this GPU, not %lld: "
                      "change SetDistrib",
                      resident_blocks(), volume(l->grid));
    return checked(l, status);
}
}
