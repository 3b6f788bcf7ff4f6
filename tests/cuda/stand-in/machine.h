// The GPUs and their memory, as the switches describe them. README.md lists the switches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#define EXPORT extern "C" __attribute__((visibility("default")))

// All ones is a NaN in F32, F16 and BF16, and far out of range as an index.
constexpr int GARBAGE = 0xff;

struct Gpu {
    int index;
    std::string name = "Stand-in";
    size_t vram = size_t(8) << 30;
    int capability = 86;
    std::string fault;
    // By another program, which takes all that is free once `crowded_after` tokens have been drawn.
    size_t taken = 0;
    long crowded_after = -1;

    int contexts = 0;
    // What is allocated, and what the pool holds, which includes that.
    size_t live = 0, pooled = 0, release_threshold = 0;

    size_t free() const { return vram - taken - pooled; }
    void trim(size_t keep);
    void uuid(unsigned char bytes[16]) const;
};

// A stream is known by its address.
struct Stream {
    Gpu *gpu;
};

int gpu_count();
Gpu &gpu_at(int index);
// The GPU whose context this thread has bound.
extern thread_local Gpu *bound;
// The same, after checking that there is one and that the stream is its own.
Gpu &current(const Stream *stream = nullptr);

// Null if there is no room.
void *allocate(Gpu &gpu, size_t bytes);
void release(Gpu &gpu, void *start);
// The GPU in whose address range this lies, if any.
Gpu *owner(const void *address);
// Aborts unless one live allocation on the current GPU holds all of it.
void check_range(const void *start, size_t bytes, const char *what);

// Held throughout each call. Work is done at once, so a stream's order is the order of the calls.
struct Turn {
    Turn();
    ~Turn();
};

struct StoppedClock {
    int64_t since;
    StoppedClock();
    ~StoppedClock();
};

// Counts a launch, and names the kernel in the message if it crashes.
struct Running {
    StoppedClock clock;
    Running(Gpu &gpu, const char *kernel);
    ~Running();
};

void note(const Gpu &gpu, const char *what, size_t amount, const char *name = "-");
[[noreturn]] __attribute__((format(printf, 1, 2))) void die(const char *format, ...);
