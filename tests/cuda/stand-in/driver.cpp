// libcuda: devices, contexts, streams, memory, modules and launches.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "kernels.h"
#include "machine.h"

namespace {

enum Status {
    OK = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    STUB_LIBRARY = 34,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    UNSUPPORTED_PTX_VERSION = 222,
    NOT_FOUND = 500,
};

const struct {
    Status status;
    const char *name, *text;
} ERRORS[] = {
    {OK, "CUDA_SUCCESS", "no error"},
    {INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
    {STUB_LIBRARY, "CUDA_ERROR_STUB_LIBRARY", "CUDA driver is a stub library"},
    {NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {UNSUPPORTED_PTX_VERSION, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is from an unsupported toolchain"},
    {NOT_FOUND, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
};

struct Function {
    Gpu *gpu;
    std::string name;
    const Compiled *compiled;
};

struct Module {
    Gpu *gpu;
    std::string ptx;
    std::map<std::string, Function> functions;
};

bool started;

Status synchronise(Gpu &gpu) {
    note(gpu, "wait", 1);
    if (gpu.pooled > gpu.release_threshold) gpu.trim(gpu.release_threshold);
    return OK;
}

// A struct is declared as `.param .align 8 .b8 name_param_0[BYTES]`.
size_t declared_bytes(const std::string &ptx, const std::string &name) {
    std::string declaration = name + "_param_0[";
    size_t at = ptx.find(" " + declaration);
    return at == ptx.npos ? 0 : atol(ptx.c_str() + at + 1 + declaration.size());
}

void check_arguments(const Function &function, const void *arguments) {
    for (size_t i = 0; i < function.compiled->argument_bytes / sizeof(void *); i++) {
        Gpu *gpu = owner(static_cast<void *const *>(arguments)[i]);
        if (gpu && gpu != function.gpu) die("GPU %d is given memory of GPU %d", function.gpu->index, gpu->index);
    }
}

} // namespace

EXPORT Status cuGetErrorName(Status status, const char **name) {
    for (auto &error : ERRORS)
        if (error.status == status) return *name = error.name, OK;
    return INVALID_VALUE;
}

EXPORT Status cuGetErrorString(Status status, const char **text) {
    for (auto &error : ERRORS)
        if (error.status == status) return *text = error.text, OK;
    return INVALID_VALUE;
}

EXPORT Status cuInit(unsigned) {
    Turn turn;
    if (getenv("STAND_IN_NO_DRIVER")) return STUB_LIBRARY;
    started = gpu_count() > 0;
    return started ? OK : NO_DEVICE;
}

EXPORT Status cuDeviceGetCount(int *count) {
    Turn turn;
    return started ? (*count = gpu_count(), OK) : NOT_INITIALIZED;
}

EXPORT Status cuDeviceGet(int *device, int index) {
    Turn turn;
    *device = index;
    return !started ? NOT_INITIALIZED : index >= 0 && index < gpu_count() ? OK : INVALID_DEVICE;
}

EXPORT Status cuDeviceGetName(char *name, int size, int device) {
    return snprintf(name, size, "%s", gpu_at(device).name.c_str()), OK;
}

EXPORT Status cuDeviceGetUuid_v2(unsigned char *uuid, int device) { return gpu_at(device).uuid(uuid), OK; }
EXPORT Status cuDeviceGetUuid(unsigned char *uuid, int device) { return cuDeviceGetUuid_v2(uuid, device); }
EXPORT Status cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = gpu_at(device).vram, OK; }

EXPORT Status cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { WARP_SIZE = 10, PROCESSORS = 16, INTEGRATED = 18, MAJOR = 75, MINOR = 76, SHARED_BYTES = 97, POOLS = 115 };
    switch (attribute) {
    case WARP_SIZE: return *value = fibers::WARP, OK;
    case PROCESSORS: return *value = 28, OK;
    case INTEGRATED: return *value = 0, OK;
    case MAJOR: return *value = gpu_at(device).capability / 10, OK;
    case MINOR: return *value = gpu_at(device).capability % 10, OK;
    case SHARED_BYTES: return *value = 99 << 10, OK;
    case POOLS: return *value = 1, OK;
    default: die("device attribute %d is not modelled", attribute);
    }
}

// A context, and its pool, are known by the address of their GPU.
EXPORT Status cuDevicePrimaryCtxRetain(Gpu **context, int device) {
    Turn turn;
    *context = &gpu_at(device);
    if ((*context)->free() == 0 && (*context)->contexts == 0) return OUT_OF_MEMORY;
    return (*context)->contexts++, OK;
}

EXPORT Status cuDevicePrimaryCtxRelease_v2(int device) {
    Turn turn;
    if (--gpu_at(device).contexts == 0) gpu_at(device).trim(0);
    return OK;
}

EXPORT Status cuCtxGetCurrent(Gpu **context) { return *context = bound, OK; }
EXPORT Status cuCtxSetCurrent(Gpu *context) { return bound = context, OK; }

EXPORT Status cuCtxSynchronize() {
    Turn turn;
    return synchronise(current());
}

EXPORT Status cuStreamCreate(Stream **stream, unsigned) {
    Turn turn;
    return *stream = new Stream{&current()}, OK;
}

EXPORT Status cuStreamDestroy_v2(Stream *stream) { return delete stream, OK; }

EXPORT Status cuStreamSynchronize(Stream *stream) {
    Turn turn;
    return synchronise(current(stream));
}

// Work is done as it is queued, so an event has always happened. They are logged for their cost on a real driver.
EXPORT Status cuEventCreate(char **event, unsigned) { return *event = new char, OK; }
EXPORT Status cuEventDestroy_v2(char *event) { return delete event, OK; }
EXPORT Status cuStreamWaitEvent(Stream *, char *, unsigned) { return OK; }
EXPORT Status cuEventSynchronize(char *) { return cuCtxSynchronize(); }

EXPORT Status cuEventRecord(char *, Stream *stream) {
    Turn turn;
    return note(current(stream), "event", 1), OK;
}

EXPORT Status cuDeviceGetDefaultMemPool(Gpu **pool, int device) { return *pool = &gpu_at(device), OK; }
EXPORT Status cuDeviceGetMemPool(Gpu **pool, int device) { return cuDeviceGetDefaultMemPool(pool, device); }

enum PoolAttribute { RELEASE_THRESHOLD = 4, RESERVED_NOW = 5, USED_NOW = 7 };

EXPORT Status cuMemPoolSetAttribute(Gpu *pool, PoolAttribute attribute, const uint64_t *value) {
    Turn turn;
    if (attribute != RELEASE_THRESHOLD) die("setting pool attribute %d is not modelled", attribute);
    return pool->release_threshold = *value, OK;
}

EXPORT Status cuMemPoolGetAttribute(Gpu *pool, PoolAttribute attribute, uint64_t *value) {
    Turn turn;
    if (attribute != RESERVED_NOW && attribute != USED_NOW) die("pool attribute %d is not modelled", attribute);
    return *value = attribute == USED_NOW ? pool->live : pool->pooled, OK;
}

EXPORT Status cuMemPoolTrimTo(Gpu *pool, size_t keep) {
    Turn turn;
    return pool->trim(keep), OK;
}

EXPORT Status cuMemGetInfo_v2(size_t *free, size_t *total) {
    Turn turn;
    return *free = current().free(), *total = current().vram, OK;
}

EXPORT Status cuMemAllocAsync(void **start, size_t bytes, Stream *stream) {
    Turn turn;
    *start = bytes > 0 ? allocate(current(stream), bytes) : nullptr;
    return *start || bytes == 0 ? OK : OUT_OF_MEMORY;
}

EXPORT Status cuMemFreeAsync(void *start, Stream *stream) {
    Turn turn;
    if (start) release(current(stream), start);
    return OK;
}

EXPORT Status cuMemsetD8Async(void *to, unsigned char value, size_t bytes, Stream *stream) {
    Turn turn;
    check_range(to, bytes, "a memset");
    note(current(stream), "set", bytes);
    return memset(to, value, bytes), OK;
}

EXPORT Status cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    Turn turn;
    check_range(to, bytes, "an upload");
    note(current(stream), "upload", bytes);
    return memcpy(to, from, bytes), OK;
}

EXPORT Status cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    Turn turn;
    check_range(from, bytes, "a download");
    note(current(stream), "download", bytes);
    return memcpy(to, from, bytes), OK;
}

EXPORT Status cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    Turn turn;
    check_range(from, bytes, "a copy's source");
    check_range(to, bytes, "a copy's target");
    note(current(stream), "copy", bytes);
    return memcpy(to, from, bytes), OK;
}

EXPORT Status cuModuleLoadData(Module **module, const char *ptx) {
    Turn turn;
    if (current().fault == "old-driver") return UNSUPPORTED_PTX_VERSION;
    return *module = new Module{&current(), ptx}, OK;
}

EXPORT Status cuModuleUnload(Module *module) { return delete module, OK; }

EXPORT Status cuModuleGetFunction(Function **function, Module *module, const char *wanted) {
    Turn turn;
    std::string name = wanted;
    if (!module->functions.count(name)) {
        if (module->ptx.find(".entry " + name + "(") == name.npos) return NOT_FOUND;
        const Compiled *compiled = find_compiled(name);
        size_t declared = declared_bytes(module->ptx, name);
        if (compiled && compiled->argument_bytes != declared)
            die("%s takes %zu bytes here and %zu in the PTX", wanted, compiled->argument_bytes, declared);
        module->functions[name] = {module->gpu, name, compiled};
    }
    return *function = &module->functions[name], OK;
}

EXPORT Status cuLaunchKernel(Function *function, unsigned width, unsigned height, unsigned depth, unsigned x,
                             unsigned y, unsigned z, unsigned, Stream *stream, void **parameters, void **) {
    Turn turn;
    Gpu &gpu = current(stream);
    Running running(gpu, function->name.c_str());
    if (function->gpu != &gpu) die("a function of GPU %d is launched on GPU %d", function->gpu->index, gpu.index);
    // The driver would return an error, which a fallback to the CPU could hide from a test.
    if (width == 0 || height == 0 || depth == 0 || width > INT32_MAX || height > UINT16_MAX || depth > UINT16_MAX)
        die("a grid of %u by %u by %u", width, height, depth);
    Launch launch = {{width, height, depth}, {x, y, z}, parameters};
    if (!function->compiled) return run_replacement(function->name, launch), OK;
    check_arguments(*function, parameters[0]);
    fibers::faulty = gpu.fault == "wrong-sums";
    return run_compiled(*function->compiled, launch), OK;
}
