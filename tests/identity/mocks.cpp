// Stands in for both the NVIDIA driver and a CUDA satellite. MOCK_START is what cuInit gives, and MOCK_GPUS lists
// what the satellite's kernel gives on each GPU.
#include <cstdlib>
#include <iterator>
#include <sstream>
#include <vector>

static std::vector<int> gpus() {
    std::istringstream list(getenv("MOCK_GPUS"));
    return {std::istream_iterator<int>(list), {}};
}

// A context is its GPU's number, plus one. Being inline, it is one variable for both copies of this library.
inline long context = 0;

extern "C" {
int cuInit(unsigned) { return atoi(getenv("MOCK_START")); }
int cuDeviceGetCount(int* count) { return *count = (int)gpus().size(), 0; }
int cuDeviceTotalMem_v2(long* bytes, int) { return *bytes = 1L << 30, 0; }
int cuDeviceGetAttribute(int* value, int, int) { return *value = 0, 0; }
int cuDevicePrimaryCtxRetain(long* retained, int device) { return *retained = device + 1, 0; }
int cuCtxGetCurrent(long* current) { return *current = context, 0; }
int cuCtxSetCurrent(long current) { return context = current, 0; }
int cuGetErrorString(int, const char** text) { return *text = "the driver's words", 0; }

int kernel(void*, void*) { return gpus().at(context - 1); }
const char* hybridizer_manifest() { return R"({"version":1,"flavor":"CUDA","kernels":[{"symbol":"kernel"}]})"; }
}
