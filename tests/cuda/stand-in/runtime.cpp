// libcudart, as far as the code that nvcc writes around `kernel<<<...>>>()` needs it. candle's quantised products are
// launched this way.
#include <map>

#include "kernels.h"
#include "machine.h"

namespace {

// By the address of each kernel's stub on the host.
auto &names = *new std::map<const void *, const char *>;

thread_local struct {
    uint3 grid, threads;
    size_t shared_bytes;
    Stream *stream;
} pending;

} // namespace

EXPORT void *__cudaRegisterFatBinary(void *binary) { return binary; }
EXPORT void __cudaRegisterFatBinaryEnd(void *) {}
EXPORT void __cudaUnregisterFatBinary(void *) {}
EXPORT void __cudaRegisterVar(void *) {}
EXPORT void __cudaRegisterFunction(void *, const void *stub, char *, const char *name) { names[stub] = name; }
EXPORT int __cudaGetKernel(const void **kernel, const void *stub) { return *kernel = stub, 0; }
EXPORT int cudaFuncSetAttribute(const void *, int, int) { return 0; }

EXPORT int cudaGetDevice(int *device) {
    Turn turn;
    return *device = current().index, 0;
}

EXPORT unsigned __cudaPushCallConfiguration(uint3 grid, uint3 threads, size_t shared_bytes, Stream *stream) {
    return pending = {grid, threads, shared_bytes, stream}, 0;
}

EXPORT int __cudaPopCallConfiguration(uint3 *grid, uint3 *threads, size_t *shared_bytes, Stream **stream) {
    *grid = pending.grid, *threads = pending.threads, *shared_bytes = pending.shared_bytes, *stream = pending.stream;
    return 0;
}

EXPORT int __cudaLaunchKernel_ptsz(const void *stub, uint3 grid, uint3 threads, void **parameters, size_t,
                                   Stream *stream) {
    Turn turn;
    Running running(current(stream), names.at(stub));
    return run_replacement(names.at(stub), {grid, threads, parameters}), 0;
}

// The name before CUDA 13.
EXPORT int cudaLaunchKernel_ptsz(const void *stub, uint3 grid, uint3 threads, void **parameters, size_t shared_bytes,
                                 Stream *stream) {
    return __cudaLaunchKernel_ptsz(stub, grid, threads, parameters, shared_bytes, stream);
}
