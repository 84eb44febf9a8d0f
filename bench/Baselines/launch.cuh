// How the harness finds and starts hand-written CUDA. Each source that includes this is a library of its own.
#pragma once
#include <cuda_runtime.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

// An argument is read as the type of whatever it is passed to, so that must be the type that the harness gave.
struct Argument {
    void* address;
    template <class T> operator T() const { return *(T*)address; }
};

struct Arguments {
    void** addresses;
    Argument operator[](int i) const { return {addresses[i]}; }
};

static std::map<std::string, const void*> kernels;
static std::map<std::string, void (*)(Arguments)> launchers;
static cudaStream_t stream;

// LAUNCHER(name) { ... } is a baseline that makes its own launches, on `stream`, from the arguments a[0], a[1]...
#define LAUNCHER(name)                                        \
    static void name(Arguments);                              \
    static const bool name##Known = launchers[#name] = name;  \
    static void name(Arguments a)

// What a launcher keeps between its calls. The first call, which is checked and not timed, makes it.
static std::vector<void*> kept;
static std::vector<std::function<void()>> releases;
static size_t nextKept;

template <class T, class Make, class Release> static T keep(Make make, Release release) {
    if (nextKept == kept.size()) {
        T made = make();
        kept.push_back((void*)made);
        releases.push_back([=] { release(made); });
    }
    return (T)kept[nextKept++];
}

template <class T> static T* scratch(size_t count) {
    auto make = [=] {
        T* memory = nullptr;
        cudaMalloc(&memory, count * sizeof(T));
        return memory;
    };
    return keep<T*>(make, cudaFree);
}

// The geometry is for a kernel, and a launcher ignores it.
extern "C" cudaError_t baseline_launch(const char* name, int gridX, int gridY, int blockX, int blockY, int sharedBytes,
                                       void** arguments, cudaStream_t on) {
    if (auto kernel = kernels.find(name); kernel != kernels.end())
        return cudaLaunchKernel(kernel->second, dim3(gridX, gridY), dim3(blockX, blockY), arguments, sharedBytes, on);
    auto launcher = launchers.find(name);
    if (launcher == launchers.end()) return cudaErrorSymbolNotFound;
    stream = on;
    nextKept = 0;
    launcher->second({arguments});
    return cudaGetLastError();
}

// Follows the last call of a baseline.
extern "C" void baseline_release() {
    for (auto& release : releases) release();
    releases.clear();
    kept.clear();
}
