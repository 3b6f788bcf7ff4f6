// A thread's clock stands still while it runs a kernel. sconce queues as many steps as fit in a few milliseconds, so
// at the stand-in's real speed it would never queue two.
#include <ctime>
#include <dlfcn.h>

#include "machine.h"

namespace {

constexpr int64_t SECOND = 1000000000;
thread_local int64_t stopped_for;

int system_time(clockid_t clock, timespec *time) {
    static auto real = reinterpret_cast<decltype(&system_time)>(dlsym(RTLD_NEXT, "clock_gettime"));
    return real(clock, time);
}

int64_t nanoseconds() {
    timespec time;
    system_time(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

} // namespace

StoppedClock::StoppedClock() : since(nanoseconds()) {}
StoppedClock::~StoppedClock() { stopped_for += nanoseconds() - since; }

// The loader finds this before the C library's.
EXPORT int clock_gettime(clockid_t clock, timespec *time) noexcept {
    if (clock != CLOCK_MONOTONIC) return system_time(clock, time);
    int64_t now = nanoseconds() - stopped_for;
    *time = {now / SECOND, now % SECOND};
    return 0;
}
