//: hyb::stack_pool [host device]
//: needs: HYB_NOINLINE
#if defined(_WIN32)
#include <intrin.h>
#include <vector>
#ifdef __MINGW32__
#include <cxxabi.h>
extern "C" void* __dso_handle;
#endif
// Not from windows.h, whose thousands of macros would capture the program's own names.
extern "C" {
__declspec(dllimport) int __stdcall IsThreadAFiber();
__declspec(dllimport) void* __stdcall ConvertThreadToFiber(void*);
__declspec(dllimport) void* __stdcall CreateFiberEx(size_t, size_t, unsigned long, void(__stdcall*)(void*), void*);
__declspec(dllimport) void __stdcall SwitchToFiber(void*);
__declspec(dllimport) void __stdcall DeleteFiber(void*);
}
#else
#include <sys/mman.h>
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(HYB_UCONTEXT)
#define HYB_DIRECT_SWITCH
#else
#include <ucontext.h>
#endif
#endif

namespace hyb {
namespace {
// A point of execution with its own stack. It stays on one worker. Its entry function ends by switching away, and the
// pool may then start it again; one that was left anywhere else must be dropped with reserve(0, 0).
#if defined(_WIN32)
struct fiber {
    void* handle;
};

inline void switch_fiber(fiber* from, fiber* to) {
    from->handle = IsThreadAFiber() ? (void*)__readgsqword(0x20) : ConvertThreadToFiber(nullptr);  // GetCurrentFiber
    SwitchToFiber(to->handle);
}

// Making a fiber takes several system calls, so one that has ended goes round again. A pool has one entry function.
struct stack_pool {
    struct fibers : std::vector<void*> {
        ~fibers() { drop(); }
        void drop() {
            for (; !empty(); pop_back())
                if (back()) DeleteFiber(back());
        }
    };
#ifdef __MINGW32__
    // MinGW frees a thread's variables before it runs their destructors.
    fibers& handles = *new fibers;
    stack_pool() { __cxxabiv1::__cxa_thread_atexit([](void* own) { delete (fibers*)own; }, &handles, &__dso_handle); }
#else
    fibers handles;
#endif
    size_t bytes = 0;
    bool reserve(size_t count, size_t each) {
        if (!count || each > bytes) handles.drop(), bytes = each;
        if (count > handles.size()) handles.resize(count);
        return true;
    }
    static void __stdcall repeat(void* entry) {
        for (;;) ((void (*)())entry)();
    }
    bool start(fiber* f, size_t index, void (*entry)()) {
        constexpr unsigned long keeps_float_state = 1;
        if (!handles[index]) handles[index] = CreateFiberEx(0, bytes, keeps_float_state, repeat, (void*)entry);
        return (f->handle = handles[index]) != nullptr;
    }
};
#else
#ifdef HYB_DIRECT_SWITCH
struct fiber {
    void *rip, *rsp, *rbp;
};

// Out of line, so that only the registers that a callee must keep are live.
[[maybe_unused]] HYB_NOINLINE void switch_fiber(fiber* from, fiber* to) {
    asm volatile("leaq 1f(%%rip), %%rax\n movq %%rax, (%0)\n movq %%rsp, 8(%0)\n movq %%rbp, 16(%0)\n"
                 "movq 8(%1), %%rsp\n movq 16(%1), %%rbp\n jmpq *(%1)\n 1:"
                 : "+D"(from), "+S"(to) : : "rax", "rbx", "r12", "r13", "r14", "r15", "memory", "cc");
}
#else
struct fiber {
    ucontext_t state;
};

inline void switch_fiber(fiber* from, fiber* to) { swapcontext(&from->state, &to->state); }
#endif

// One mapping for all of a worker's stacks. Only the pages that are touched take memory.
struct stack_pool {
    char* base = nullptr;
    size_t size = 0, stride = 0;
    ~stack_pool() { reserve(0, 0); }
    bool reserve(size_t count, size_t each) {
        stride = (each + 4095) / 4096 * 4096 + 320;  // spreads the tops of the stacks over the cache's sets
        if (count && count * stride <= size) return true;
        if (size) munmap(base, size);
        size = count * stride;
        if (!size) return true;
        base = (char*)mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (base == MAP_FAILED) size = 0;
#ifdef MADV_NOHUGEPAGE
        if (size) madvise(base, size, MADV_NOHUGEPAGE);
#endif
        return size != 0;
    }
    bool start(fiber* f, size_t index, void (*entry)()) {
#ifdef HYB_DIRECT_SWITCH
        void** top = (void**)(base + (index + 1) * stride) - 1;
        *top = nullptr;  // the return address, where a debugger's backtrace ends
        *f = {(void*)entry, top, nullptr};
#else
        if (getcontext(&f->state)) return false;
        f->state.uc_stack.ss_sp = base + index * stride;
        f->state.uc_stack.ss_size = stride;
        f->state.uc_link = nullptr;
        makecontext(&f->state, entry, 0);
#endif
        return true;
    }
};
#endif

// Room for more than the 512 KB of locals that a GPU allows a thread. Recursion gets its own on top.
constexpr size_t base_stack_bytes = 640 << 10;
}
}

//: hyb::on_deep_stack hyb::check_stack [host device context]
//: needs: hyb::stack_pool
namespace hyb {
// Calls work() with room for recursion, whatever stack the worker was given. False if there is no memory for that.
template <class Work> static bool on_deep_stack(int bytes, Work& work) {
    static thread_local stack_pool stacks;
    static thread_local struct { fiber outer, inner; Work* work; } call;
    auto entry = [] {
        (*call.work)();
        switch_fiber(&call.inner, &call.outer);
    };
    call.work = &work;
    if (!stacks.reserve(1, base_stack_bytes + bytes) || !stacks.start(&call.inner, 0, entry)) return false;
    switch_fiber(&call.outer, &call.inner);
    return true;
}
}
