The host's memory, for one call from Hybridizer's own runtime.

//: hyb::upstream_memory [host]
//: needs: hyb::limited hyb::upstream_tables
#ifdef _WIN32
extern "C" __declspec(dllimport) int __stdcall IsBadReadPtr(const void*, size_t);
#else
#include <errno.h>
#include <sys/syscall.h>
extern "C" long syscall(long, ...) noexcept;
#endif
namespace hyb::upstream_abi {
namespace {
class backend {
    void* scratch = nullptr;

    // Of an aligned word.
    static bool is_readable(size_t address) {
        if (address < 4096 || address % 8) return false;
#ifdef _WIN32
        return !IsBadReadPtr((const void*)address, 8);
#else
        // The kernel copies the mask before it refuses the operation, so the error tells.
        return syscall(SYS_rt_sigprocmask, -1, address, nullptr, 8) && errno == EINVAL;
#endif
    }

public:
    const bool is_capturing = false;

    explicit backend(void*) {}
    ~backend() { free(scratch); }

    // The bytes of the pinned .NET array whose data starts at an address, or -1 if there is none, as with an IntPtr.
    // CoreCLR puts the type and the length before the data, and the type starts with flags and the element's size.
    static long long extent(const void* at) {
        size_t data = (size_t)at;
        if (!is_readable(data - 16) || !is_readable(data - 8)) return -1;
        size_t type = read<size_t>((const char*)at - 16), length = read<size_t>((const char*)at - 8);
        if (length > INT_MAX || !is_readable(type)) return -1;
        unsigned flags = read<unsigned>((const void*)type), base_bytes = read<unsigned>((const char*)type + 4);
        return (flags & 0x800C0000) == 0x80080000 && base_bytes == 24 ? (long long)length * (flags & 0xFFFF) : -1;
    }

    static bool is_descriptor(const void*) { return true; }
    view look(const void* at, long long, long long, std::vector<char>&) { return {(const char*)at, LLONG_MAX}; }

    char* borrow(size_t bytes) {
        if (!(scratch = malloc(bytes + 256))) throw std::bad_alloc();
        return (char*)scratch + (256 - (size_t)scratch % 256);
    }

    void send(char* to, const std::vector<char>& bytes) { memcpy(to, bytes.data(), bytes.size()); }

    void hand_back(const transfer* list, size_t count) {
        for (size_t i = 0; i < count; i++) memcpy(list[i].to, list[i].from, (size_t)list[i].bytes);
    }

    static void* expose(void* at, size_t) { return at; }
    static void wait() {}
    template <class Work> static int guard(std::string&, Work work) { return work(); }
};
}
}
