//: hyb::here_and_now [device]
#include <chrono>
namespace hyb {
// Differs each time, and from run to run.
struct here_and_now {
    unsigned long long words[3];

    here_and_now() {
        static std::atomic<unsigned long long> count;
        words[0] = std::chrono::system_clock::now().time_since_epoch().count();
        words[1] = count++;
        words[2] = (size_t)&count;
    }
};
}
