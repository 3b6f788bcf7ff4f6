// The kernels' dialect in Metal, as `cuda.cu` explains it. The headers are appended when this is compiled.

#include <metal_stdlib>

#define GLOBAL device
#define LOCAL threadgroup
#define OWN thread
#define GIVEN constant
#define SHARED threadgroup
#define INLINE inline

#define KERNEL(name, Args)                                                                                             \
    kernel void name(constant Args &p [[buffer(0)]], uint3 block [[threadgroup_position_in_grid]],                     \
                     uint tid [[thread_index_in_threadgroup]])

#define expf metal::exp
#define logf metal::log
#define sqrtf metal::sqrt
#define sinf metal::precise::sin
#define cosf metal::precise::cos
#define fmaxf metal::fmax
#define fminf metal::fmin

INLINE void block_barrier() { metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup); }
INLINE void warp_barrier() { metal::simdgroup_barrier(metal::mem_flags::mem_threadgroup); }
template <typename T> INLINE T from_lane_xor(T value, uint mask) { return metal::simd_shuffle_xor(value, ushort(mask)); }

INLINE uint4 read_once(device const uint4 *from) { return *from; }
INLINE float from_bits(uint bits) { return as_type<float>(bits); }
INLINE uint to_bits(float value) { return as_type<uint>(value); }
INLINE float from_half(uint bits) { return float(as_type<half>(ushort(bits))); }
INLINE ushort to_half(float value) { return as_type<ushort>(half(value)); }
