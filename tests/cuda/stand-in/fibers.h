// Runs a block's threads as fibers, so that its barriers and shuffles are real.
#pragma once

#include <cstdint>

struct uint3 {
    unsigned x, y, z;
};

extern uint3 threadIdx, blockIdx;

namespace fibers {

constexpr unsigned BLOCK = 128, WARP = 32;

enum Stop : unsigned { SHUFFLE = 1, WARP_BARRIER = 2, BLOCK_BARRIER = 4, RETURNED = 8 };

// `order` says whether lanes (bit 0) and warps (bit 1) take their turns backwards.
void run_block(void (*thread)(const void *), const void *arguments, unsigned order);
void wait(Stop stop);
uint32_t shuffle(uint32_t value, unsigned lane_mask);

// Makes every shuffle give a lane its own value back.
extern bool faulty;

} // namespace fibers
