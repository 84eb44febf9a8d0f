//: hyb::cpu_function hyb::describe_function [host]
//: needs: hyb::launch hyb::run
#include <utility>
namespace hyb {
// A kernel as a driver sees it. With these, a mock of NVIDIA's driver runs the runtime's launch plans on the CPU.
struct cpu_function {
    // `shape` is the grid, the block and the shared bytes.
    int (*run)(const cpu_function*, const int* shape, void** parameters);
    const size_t* parameter_sizes;  // ends with 0
    void (*call)(void (*kernel)(), void** parameters);
    void (*kernel)();
    kernel_info info;
};

static int run_function(const cpu_function* function, const int* shape, void** parameters) {
    launch l = {};
    for (int axis = 0; axis < 3; axis++) {
        const bool forks = function->info.kind == geometry::fork;
        l.grid[axis] = forks ? 1 : shape[axis];
        l.block[axis] = forks ? 1 : shape[3 + axis];
    }
    // A loop is right under any grid, and a billion threads that each fault would take hours here.
    if (function->info.kind == geometry::loop && l.grid[0] > 200) l.grid[0] = 200;
    l.shared_bytes = shape[6];
    l.stack_bytes = function->info.traits & recurses ? 1 << 20 : 0;
    return schedule(&l, function->info, [=] { function->call(function->kernel, parameters); });
}

template <class... Parameters, size_t... Positions>
static void call_function(void (*kernel)(), void** parameters, std::index_sequence<Positions...>) {
    (void)parameters;
    ((void (*)(Parameters...))kernel)(*(Parameters*)parameters[Positions]...);
}

template <class... Parameters> static cpu_function describe_function(void (*kernel)(Parameters...), kernel_info info) {
    static const size_t sizes[] = {sizeof(Parameters)..., 0};
    auto call = [](void (*erased)(), void** parameters) {
        call_function<Parameters...>(erased, parameters, std::index_sequence_for<Parameters...>());
    };
    return {run_function, sizes, call, (void (*)())kernel, info};
}
}
