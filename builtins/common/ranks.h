//: hyb::block_rank hyb::block_size hyb::lane_id [device pure lane]
namespace hyb {
static inline __device__ unsigned block_rank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
static inline __device__ unsigned block_size() { return blockDim.x * blockDim.y * blockDim.z; }
static inline __device__ unsigned lane_id() { return block_rank() % 32; }
}

//: hyb::grid_rank hyb::grid_size [device pure lane]
//: needs: hyb::block_rank
namespace hyb {
static inline __device__ unsigned grid_rank() {
    return block_rank() + block_size() * (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z));
}
static inline __device__ unsigned grid_size() { return block_size() * gridDim.x * gridDim.y * gridDim.z; }
}

//: hyb::workspace_header [host device]
namespace hyb {
// The workspace holds this, then the arena's table of free lists, then the arena. The first two start as zeros.
struct workspace_header {
    int aborted;                  // a thread has faulted
    unsigned generation;          // of the grid barrier
    unsigned long long arrivals;  // at the grid barrier, with the threads that have ended in the high half
    int stops[2], passed;         // of a plan: see `end_if_stopped`
    alignas(128) unsigned long long arena_used;
    alignas(128) char turns[20736];  // at the arena: a `turn_taking`
    alignas(128) unsigned long long ticket;  // the number of the current loop, then how many blocks it needs
    alignas(128) unsigned blocks_done;
    int job;
    long long from, to;
    alignas(128) unsigned parts_done[256];  // see `reduce_in_parts`
    struct { unsigned tickets, served; } locks[128];  // see `enter_lock`
    alignas(128) char captures[8192];  // 4,096 bytes, and their padding
    char part_states[8192];
};
static_assert(sizeof(workspace_header) <= 40960 && offsetof(workspace_header, stops) == 16, "the runtime relies on it");
}
