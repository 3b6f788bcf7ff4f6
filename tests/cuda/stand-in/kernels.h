// The kernels that can be launched.
#pragma once

#include <cstddef>
#include <string>

#include "fibers.h"

struct Launch {
    uint3 grid, threads;
    void **parameters;

    template <typename T> T parameter(int index) const { return *static_cast<T *>(parameters[index]); }
};

// One of ours, compiled from its source.
struct Compiled {
    const char *name;
    size_t argument_bytes;
    void (*thread)(const void *arguments);
};

const Compiled *find_compiled(const std::string &name);
void run_compiled(const Compiled &kernel, const Launch &launch);

// One of candle's, as plain arithmetic. Aborts if there is none of that name.
void run_replacement(const std::string &name, const Launch &launch);
