// Stands in for the NVIDIA driver, with one small GPU that is the CPU. Its kernels come from a satellite that was built
// with `--flavors OMP --schedule gpu`. Work is done as it is queued, unless its stream is being captured.
// MOCK_CAPABILITY and MOCK_DRIVER make it pass for another GPU, as in 75, or for the driver of another CUDA, as in 12040.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <dlfcn.h>
#include <elf.h>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace {

enum : int { invalid_value = 1, out_of_memory = 2, not_found = 500, not_ready = 600, timeout = 702, too_large = 720,
             not_while_capturing = 900 };
constexpr int multiprocessors = 2, threads_per_multiprocessor = 512, default_shared = 48 << 10, most_shared = 100 << 10;
constexpr int has_watchdog = 1;

// The start of hyb::cpu_function.
struct function {
    int (*run)(const function*, const int* shape, void** parameters);
    const size_t* parameter_sizes;
};

struct kernel_node {
    const function* kernel;
    int shape[7];  // the grid, the block and the shared bytes
    void **parameters, **extra;
};

struct memset_node {
    char* to;
    size_t pitch;
    unsigned value, element_bytes;
    size_t width, height;
};

// A launch, a copy or a memset, with its own copy of what it was told.
struct work {
    kernel_node launch = {};
    struct alignas(64) line { char bytes[64]; };
    std::vector<std::vector<line>> arguments;
    void* to = nullptr;
    const void* from = nullptr;
    size_t bytes = 0;
    int value = 0;
    bool follows = false;  // in a graph: it depends on the node before it

    work(void* to, const void* from, size_t bytes, int value = 0) : to(to), from(from), bytes(bytes), value(value) {}
    explicit work(const memset_node& node) : work(node.to, nullptr, node.width * node.element_bytes, node.value) {}
    explicit work(const kernel_node& node) : launch(node) {
        for (size_t i = 0; size_t size = node.kernel->parameter_sizes[i]; i++)
            memcpy(arguments.emplace_back(size / sizeof(line) + 1).data(), node.parameters[i], size);
    }
};
using graph = std::vector<work>;

struct stream {
    graph* capture = nullptr;
} default_stream;

struct launch_config {
    int shape[7];
    stream* on;
};

std::recursive_mutex gate;
std::map<std::string, long> counts;
std::map<char*, size_t> allocations;
std::map<const function*, int> shared_limits;
thread_local long context = 0;
size_t stack_bytes = 1024;
std::atomic<int> lost{0};
long until_watchdog = -1;
std::deque<long> events;
std::atomic<bool> is_late{false};
bool holds_callbacks = false;
std::vector<std::pair<void (*)(stream*, int, void*), void*>> held_callbacks;

void count(const char* what) {
    std::lock_guard lock(gate);
    counts[what]++;
}

int perform(work& item) {
    if (lost) return lost;
    if (item.from) return memmove(item.to, item.from, item.bytes), 0;
    if (!item.launch.kernel) return memset(item.to, item.value, item.bytes), 0;
    std::lock_guard lock(gate);
    if (until_watchdog-- == 0) return lost = timeout, 0;
    counts["Kernels"]++;
    std::vector<void*> parameters;
    for (auto& argument : item.arguments) parameters.push_back(argument.data());
    return item.launch.kernel->run(item.launch.kernel, item.launch.shape, parameters.data());
}

graph* capture_on(stream* on) { return (on ? on : &default_stream)->capture; }

int queue(work item, stream* on) {
    if (graph* capture = capture_on(on)) return item.follows = true, capture->push_back(item), 0;
    return perform(item);
}

int resident_blocks(int threads) { return std::clamp(threads_per_multiprocessor / threads, 1, 16); }

int check(const kernel_node& node) {
    std::lock_guard lock(gate);
    const int* n = node.shape;
    bool fits = n[0] > 0 && n[1] > 0 && n[2] > 0 && n[3] * n[4] * n[5] > 0 && n[3] * n[4] * n[5] <= 1024;
    return fits && n[6] <= shared_limits.emplace(node.kernel, default_shared).first->second ? 0 : invalid_value;
}

// New memory holds rubbish, as a GPU's may.
int allocate(char** address, size_t bytes) {
    if (bytes > 1L << 30 || !(*address = (char*)aligned_alloc(256, (bytes + 255) / 256 * 256))) return out_of_memory;
    memset(*address, 0xA5, bytes < 1 << 20 ? bytes : 1 << 20);
    std::lock_guard lock(gate);
    allocations[*address] = bytes;
    counts["Bytes"] += bytes;
    return 0;
}

int release(char* address) {
    std::lock_guard lock(gate);
    counts["Bytes"] -= allocations[address];
    allocations.erase(address);
    return free(address), 0;
}

int setting(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

// What tests/driver/nvrtc.cpp has made names a library. Real GPU code cannot run here, so its kernels do nothing.
struct module {
    void* library;
    std::string code;
};

module open_real_code(const char* image) {
    if (memcmp(image, ELFMAG, SELFMAG)) {
        fprintf(stderr, "mock: loaded PTX for %.*s\n", (int)strcspn(strstr(image, "sm_"), ",\r\n"), strstr(image, "sm_"));
        return {nullptr, image};
    }
    const Elf64_Ehdr* header = (const Elf64_Ehdr*)image;
    fprintf(stderr, "mock: loaded a cubin for sm_%u\n", header->e_flags >> (header->e_ident[EI_ABIVERSION] < 8 ? 0 : 8) & 255);
    return {nullptr, {image, header->e_shoff}};
}

int find_in(const module* in, const char* finder, const char* name, const void** found) {
    static const size_t no_parameters = 0;
    static const function idle = {[](const function*, const int*, void**) { return 0; }, &no_parameters};
    if (in->library) return ((int (*)(int, const void**))dlsym(in->library, finder))(atoi(name), found);
    return *found = &idle, in->code.find(name) == in->code.npos ? not_found : 0;
}

int wait(stream* on) { return count("Waits"), is_late = false, capture_on(on) ? not_while_capturing : lost.load(); }

}

extern "C" {

// What the mock has seen: Kernels, Launches, Graphs, Replays, Updates, Waits, Callbacks, or the Bytes that are allocated.
long mock_count(const char* what) {
    std::lock_guard lock(gate);
    return counts[what];
}

// Has a display's watchdog end the kernel that comes after this many more.
void mock_time_out(long kernels) { until_watchdog = kernels; }

// Has events seem not to have passed, until the next wait.
void mock_be_late() { is_late = true; }

// While they are held, the GPU seems busy to a call that waits by a callback.
void mock_hold_callbacks(bool holds) {
    std::lock_guard lock(gate);
    holds_callbacks = holds;
    for (auto [callback, state] : std::exchange(held_callbacks, {})) callback(nullptr, lost, state);
}

int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { return *version = setting("MOCK_DRIVER", 13000), 0; }
int cuGetErrorString(int, const char** text) { return *text = "the driver's words", 0; }
int cuDeviceGetCount(int* devices) { return *devices = 1, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = 4L << 30, 0; }
int cuDeviceGetAttribute(int* value, int name, int) {
    const int capability = setting("MOCK_CAPABILITY", 90);
    const std::map<int, int> known = {
        {75, capability / 10}, {76, capability % 10},
        {16, multiprocessors}, {17, has_watchdog}, {39, threads_per_multiprocessor}, {97, most_shared}};
    return *value = known.count(name) ? known.at(name) : 0, 0;
}
int cuDevicePrimaryCtxRetain(long* retained, int) { return *retained = 1, 0; }
int cuCtxGetCurrent(long* current) { return *current = context, 0; }
int cuCtxSetCurrent(long current) { return context = current, 0; }
int cuCtxSynchronize() { return wait(nullptr); }
int cuCtxGetLimit(size_t* value, int) { return *value = stack_bytes, 0; }
int cuCtxSetLimit(int, size_t value) { return value > 512 << 10 ? invalid_value : (stack_bytes = value, 0); }

int cuMemAlloc_v2(char** address, size_t bytes) { return allocate(address, bytes); }
int cuMemHostAlloc(char** address, size_t bytes, unsigned) { return allocate(address, bytes); }
int cuMemFree_v2(char* address) { return release(address); }
int cuMemFreeHost(char* address) { return release(address); }
int cuMemHostRegister_v2(void*, size_t, unsigned) { return 0; }
int cuMemHostUnregister(void*) { return 0; }
int cuMemGetInfo_v2(size_t* available, size_t* total) { return *available = 1L << 30, cuDeviceTotalMem_v2(total, 0); }
int cuMemGetAddressRange_v2(char** start, size_t* bytes, char* address) {
    std::lock_guard lock(gate);
    auto found = allocations.upper_bound(address);
    if (found == allocations.begin() || (--found, address >= found->first + found->second)) return invalid_value;
    return *start = found->first, *bytes = found->second, 0;
}
int cuPointerGetAttribute(char** value, int name, char* address) {
    char* start;
    size_t bytes;
    return name != 3 || cuMemGetAddressRange_v2(&start, &bytes, address) ? invalid_value : (*value = address, 0);
}
int cuMemcpyAsync(void* to, void* from, size_t bytes, stream* on) { return queue({to, from, bytes}, on); }
int cuMemcpy(void* to, void* from, size_t bytes) { return cuMemcpyAsync(to, from, bytes, nullptr); }
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes, stream* on) { return cuMemcpyAsync(to, from, bytes, on); }
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes, stream* on) { return cuMemcpyAsync(to, from, bytes, on); }
int cuMemsetD8Async(void* to, unsigned char value, size_t bytes, stream* on) {
    return queue({to, nullptr, bytes, value}, on);
}

int cuStreamCreate(stream** made, unsigned) { return *made = new stream, 0; }
int cuStreamCreateWithPriority(stream** made, unsigned flags, int) { return cuStreamCreate(made, flags); }
int cuStreamDestroy_v2(stream* gone) { return delete gone, 0; }
int cuStreamSynchronize(stream* on) { return wait(on); }
int cuStreamQuery(stream*) { return lost; }
int cuStreamWaitEvent(stream*, long, unsigned) { return 0; }
// An event holds the number of kernels that ran before it, and each of those takes a millisecond.
int cuEventCreate(long** event, unsigned) {
    std::lock_guard lock(gate);
    return *event = &events.emplace_back(), 0;
}
int cuEventRecord(long* event, stream*) { return *event = mock_count("Kernels"), lost; }
int cuEventQuery(long*) { return is_late ? not_ready : lost.load(); }
int cuEventSynchronize(long*) { return wait(nullptr); }
int cuEventElapsedTime(float* milliseconds, long* start, long* stop) { return *milliseconds = *stop - *start, lost; }
int cuStreamAddCallback(stream* on, void (*callback)(stream*, int, void*), void* state, unsigned) {
    std::lock_guard lock(gate);
    counts["Callbacks"]++;
    if (holds_callbacks) held_callbacks.emplace_back(callback, state);
    else callback(on, lost, state);
    return 0;
}

int cuModuleLoadData(module** made, const char* image) {
    if (*image == '/' && image[1] != '/') return *made = new module{dlopen(image, RTLD_NOW), {}}, 0;
    return *made = new module(open_real_code(image)), 0;
}
int cuModuleUnload(module* gone) { return count("Unloads"), delete gone, 0; }
int cuModuleGetFunction(const void** found, module* in, const char* name) {
    return find_in(in, "hybridizer_function", name, found);
}
int cuModuleGetGlobal_v2(const void** found, size_t*, module* in, const char* name) {
    return find_in(in, "hybridizer_constant", name, found);
}
int cuFuncGetAttribute(int* value, int name, const function*) {
    enum { most_threads = 0, ptx_version = 5 };
    return *value = name == most_threads ? 1024 : name == ptx_version ? 90 : 0, 0;
}
int cuFuncSetAttribute(const function* kernel, int, int bytes) {
    std::lock_guard lock(gate);
    return shared_limits[kernel] = bytes, 0;
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const function*, int threads, size_t) {
    return *blocks = resident_blocks(threads), 0;
}
int cuLaunchKernel(const function* kernel, int x, int y, int z, int width, int height, int depth, int shared,
                   stream* on, void** parameters, void**) {
    const kernel_node node = {kernel, {x, y, z, width, height, depth, shared}, parameters, nullptr};
    count("Launches");
    if (int status = check(node)) return status;
    return queue(work(node), on);
}
int cuLaunchKernelEx(const launch_config* config, const function* kernel, void** parameters, void** extra) {
    const int* n = config->shape;
    return cuLaunchKernel(kernel, n[0], n[1], n[2], n[3], n[4], n[5], n[6], config->on, parameters, extra);
}
int cuLaunchCooperativeKernel(const function* kernel, int x, int y, int z, int width, int height, int depth, int shared,
                              stream* on, void** parameters) {
    if (1L * x * y * z > multiprocessors * resident_blocks(width * height * depth)) return too_large;
    return cuLaunchKernel(kernel, x, y, z, width, height, depth, shared, on, parameters, nullptr);
}

int cuThreadExchangeStreamCaptureMode(int*) { return 0; }
int cuStreamBeginCapture_v2(stream* on, int) { return on->capture = new graph, 0; }
int cuStreamEndCapture(stream* on, graph** made) { return *made = on->capture, on->capture = nullptr, 0; }
int cuStreamGetCaptureInfo(stream* on, int* status, graph** id) { return *id = capture_on(on), *status = !!*id, 0; }

// A node is its position, plus one. Each must follow the one before it.
int cuGraphCreate(graph** made, unsigned) { return *made = new graph, 0; }
static int add_node(size_t* node, graph* to, const size_t* after, size_t dependences, work item) {
    item.follows = dependences == 1 && *after == to->size();
    return to->push_back(item), *node = to->size(), 0;
}
int cuGraphAddKernelNode(size_t* node, graph* to, const size_t* after, size_t dependences, const kernel_node* launch) {
    return check(*launch) ? invalid_value : add_node(node, to, after, dependences, work(*launch));
}
int cuGraphAddMemsetNode(size_t* node, graph* to, const size_t* after, size_t dependences, const memset_node* fill,
                         long) {
    return add_node(node, to, after, dependences, work(*fill));
}
int cuGraphAddDependencies_v2(graph* in, const size_t* from, const size_t* to, const void*, size_t) {
    return in->at(*to - 1).follows = *from + 1 == *to, 0;
}
int cuGraphKernelNodeSetAttribute(size_t, int, const void*) { return 0; }
int cuGraphInstantiateWithFlags(graph** made, graph* from, unsigned long long) {
    if (!std::all_of(from->begin() + 1, from->end(), [](const work& item) { return item.follows; }))
        return invalid_value;
    return count("Graphs"), *made = new graph(*from), 0;
}
int cuGraphExecKernelNodeSetParams(graph* in, size_t node, const kernel_node* launch) {
    return count("Updates"), check(*launch) ? invalid_value : (in->at(node - 1) = work(*launch), 0);
}
int cuGraphExecMemsetNodeSetParams(graph* in, size_t node, const memset_node* fill, long) {
    return count("Updates"), in->at(node - 1) = work(*fill), 0;
}
int cuGraphLaunch(graph* all, stream* on) {
    count("Replays");
    if (capture_on(on)) return not_while_capturing;
    for (work& item : *all)
        if (int status = perform(item)) return status;
    return 0;
}
int cuGraphDestroy(graph* gone) { return delete gone, 0; }
int cuGraphExecDestroy(graph* gone) { return delete gone, 0; }

}
