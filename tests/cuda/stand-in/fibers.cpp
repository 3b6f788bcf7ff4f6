// A lane runs until it stops, and hands over to the next. A warp runs as far ahead as it can, up to a barrier of the
// block, so that a missing barrier lets a thread read what has not been written.
#include "fibers.h"

#include "machine.h"

uint3 threadIdx, blockIdx;

// swapcontext would make a system call for each switch, and a token takes millions.
extern "C" void switch_stack(void **save, void *load);
asm(R"(
    .pushsection .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace fibers {

bool faulty;

namespace {

// No multiple of a page, or the tops of all stacks would share a few lines of the cache.
constexpr unsigned STACK_WORDS = (32768 + 448) / 8, SAVED_REGISTERS = 6;
alignas(64) void *stacks[BLOCK][STACK_WORDS];
void *saved[BLOCK], *scheduler;

void (*body)(const void *);
const void *body_arguments;

// The lanes that have yet to run in this round, those that have not returned, and why the others stopped.
uint32_t waiting, alive;
unsigned first_thread, stops;
bool backwards;
// A round writes one side while lanes still read the last round's values from the other.
uint32_t exchanged[2][WARP];
unsigned side;

unsigned next_thread() {
    unsigned lane = backwards ? WARP - 1 - __builtin_clz(waiting) : __builtin_ctz(waiting);
    waiting &= ~(1u << lane);
    return threadIdx.x = first_thread + lane;
}

void start() {
    body(body_arguments);
    alive &= ~(1u << threadIdx.x % WARP);
    wait(RETURNED);
}

void run_warp() {
    do {
        waiting = alive, stops = 0, side ^= 1;
        switch_stack(&scheduler, saved[next_thread()]);
        stops &= ~RETURNED;
        if (stops & (stops - 1)) die("deadlock: the lanes of a warp wait for different things");
        if (stops == SHUFFLE && alive != ~0u) die("a shuffle with lanes that have returned");
    } while (stops == SHUFFLE || stops == WARP_BARRIER);
}

} // namespace

void wait(Stop stop) {
    stops |= stop;
    void **own = &saved[threadIdx.x];
    switch_stack(own, waiting ? saved[next_thread()] : scheduler);
}

uint32_t shuffle(uint32_t value, unsigned lane_mask) {
    uint32_t *values = exchanged[side];
    unsigned lane = threadIdx.x % WARP;
    values[lane] = value;
    wait(SHUFFLE);
    return faulty ? value : values[(lane ^ lane_mask) % WARP];
}

void run_block(void (*thread)(const void *), const void *arguments, unsigned order) {
    constexpr unsigned WARPS = BLOCK / WARP;
    body = thread, body_arguments = arguments, backwards = order & 1;
    for (unsigned i = 0; i < BLOCK; i++) {
        // `start` must find the stack as a call would leave it: 8 bytes off a multiple of 16.
        void **entry = &stacks[i][STACK_WORDS - 2];
        *entry = reinterpret_cast<void *>(start);
        saved[i] = entry - SAVED_REGISTERS;
    }
    uint32_t lanes[WARPS] = {~0u, ~0u, ~0u, ~0u};
    while (lanes[0] | lanes[1] | lanes[2] | lanes[3]) {
        for (unsigned i = 0; i < WARPS; i++) {
            unsigned warp = order & 2 ? WARPS - 1 - i : i;
            first_thread = warp * WARP, alive = lanes[warp];
            if (alive) run_warp();
            lanes[warp] = alive;
        }
    }
}

} // namespace fibers
