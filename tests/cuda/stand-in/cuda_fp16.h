// What nvcc and its headers give `cuda.cu`, for the host's compiler. That file includes this one by its name.
#pragma once

#include <math.h>
#include <string.h>

#include "fibers.h"
#include "halves.h"

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
// In a section of its own, which is filled with NaN before each block.
#define __shared__ static __attribute__((used, section("block_memory")))

struct alignas(8) uint2 {
    unsigned x, y;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

struct alignas(16) float4 {
    float x, y, z, w;
};

struct __half {
    unsigned short bits;
};

template <typename To, typename From> inline To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

inline void __syncthreads() { fibers::wait(fibers::BLOCK_BARRIER); }
inline void __syncwarp() { fibers::wait(fibers::WARP_BARRIER); }

template <typename T> inline T __shfl_xor_sync(unsigned, T value, unsigned lane_mask) {
    return same_bits<T>(fibers::shuffle(same_bits<uint32_t>(value), lane_mask));
}

template <typename T> inline T __ldcs(const T *from) { return *from; }
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline __half __ushort_as_half(unsigned short bits) { return {bits}; }
inline unsigned short __half_as_ushort(__half half) { return half.bits; }
inline float __half2float(__half half) { return widen(half.bits); }
inline __half __float2half_rn(float value) { return {narrow(value)}; }
