//: hyb::thread_ended [host device]
namespace hyb {
namespace {
struct thread_ended {};
}
}

//: hyb::end_thread [device]
//: needs: hyb::thread_ended
namespace hyb {
[[noreturn]] static inline void end_thread() { throw thread_ended(); }
}

//: hyb::clear [host]
//: needs: hyb::launch
namespace hyb {
static inline void clear(const launch*, void* at, size_t bytes) { memset(at, 0, bytes); }
}

//: hyb::enter_block [host]
//: needs: hyb::launch hyb::extent
namespace hyb {
static inline void enter_block(const launch* l, long long index) {
    gridDim = extent(l->grid);
    blockDim = extent(l->block);
    long long row = index / l->grid[0];
    blockIdx = dim3((unsigned)(index % l->grid[0]), (unsigned)(row % l->grid[1]), (unsigned)(row / l->grid[1]));
}
}

//: hyb::sm_id [device lane]
namespace hyb {
static inline unsigned sm_id() { return omp_get_thread_num(); }
}

//: hyb::sm_count [device lane]
namespace hyb {
static inline unsigned sm_count() { return omp_get_num_threads(); }
}

//: hyb::global_timer clock clock64 __nanosleep [device]
#include <chrono>
#include <thread>
#include <time.h>
namespace hyb {
static inline long long global_timer() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
}
static inline long long clock64() { return hyb::global_timer(); }
#define __nanosleep(...) std::this_thread::sleep_for(std::chrono::nanoseconds(__VA_ARGS__))
