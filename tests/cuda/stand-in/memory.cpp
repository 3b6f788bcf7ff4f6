// Device memory. Each allocation ends at a page that cannot be touched, and no address is given out twice, so a kernel
// that runs off the end or uses freed memory crashes.
#include <algorithm>
#include <cstring>
#include <map>
#include <sys/mman.h>

#include "machine.h"

namespace {

constexpr size_t PAGE = 4096, ARENA = size_t(1) << 38;
// CUDA aligns to 256. The widest load needs 16, and the less there is, the sooner an overrun meets the guard.
constexpr size_t ALIGNMENT = 16;
constexpr size_t GRANULE = 512;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

char *reserve(char *at, size_t bytes) {
    void *start = mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
    if (start == MAP_FAILED) die("no address space is left");
    return static_cast<char *>(start);
}

// One for each GPU, in a row.
char *arenas() {
    static char *start = reserve(nullptr, ARENA * gpu_count());
    return start;
}

size_t next_offset = PAGE;
auto &sizes = *new std::map<const char *, size_t>;

} // namespace

void *allocate(Gpu &gpu, size_t bytes) {
    size_t live = gpu.live + round_up(bytes, GRANULE), span = round_up(bytes, PAGE);
    if (live > gpu.pooled + gpu.free()) {
        note(gpu, "refuse", bytes);
        return nullptr;
    }
    char *pages = arenas() + gpu.index * ARENA + next_offset;
    next_offset += span + PAGE;
    if (next_offset > ARENA || mprotect(pages, span, PROT_READ | PROT_WRITE) != 0) die("no address space is left");
    memset(pages, GARBAGE, span);
    char *start = pages + span - round_up(bytes, ALIGNMENT);
    sizes[start] = bytes;
    gpu.live = live;
    note(gpu, "allocate", bytes);
    if (live > gpu.pooled) note(gpu, "pool", gpu.pooled = live);
    return start;
}

void release(Gpu &gpu, void *address) {
    char *start = static_cast<char *>(address);
    auto found = sizes.find(start);
    if (found == sizes.end() || owner(start) != &gpu) die("%p is freed, but is no allocation of this GPU", address);
    size_t bytes = found->second;
    sizes.erase(found);
    reserve(start - uintptr_t(start) % PAGE, round_up(bytes, PAGE));
    gpu.live -= round_up(bytes, GRANULE);
    note(gpu, "free", bytes);
}

Gpu *owner(const void *address) {
    size_t index = (uintptr_t(address) - uintptr_t(arenas())) / ARENA;
    return index < size_t(gpu_count()) ? &gpu_at(index) : nullptr;
}

void check_range(const void *address, size_t bytes, const char *what) {
    if (bytes == 0) return;
    const char *start = static_cast<const char *>(address);
    auto after = sizes.upper_bound(start);
    bool inside = after != sizes.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second;
    if (!inside || owner(start) != &current()) die("%s (%zu bytes) is outside this GPU's allocations", what, bytes);
}
