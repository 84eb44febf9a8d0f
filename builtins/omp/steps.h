//: hyb::take_memory hyb::give_memory hyb::on_host hyb::stream_captures hyb::wait_and_read [host]
//: needs: hyb::launch
namespace hyb {
static inline void* take_memory(const launch*, size_t bytes) { return malloc(bytes); }
static inline void give_memory(const launch*, void* memory) { free(memory); }
static inline void* on_host(void* mapped) { return mapped; }
static inline bool stream_captures(const launch*) { return false; }
static inline int wait_and_read(launch*, void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes), 0; }
}
