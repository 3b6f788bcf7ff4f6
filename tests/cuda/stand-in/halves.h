// F16, by the processor's own conversions. These are the builtins because <immintrin.h> takes a second to compile.
#pragma once

#include <cstdint>

typedef short EightHalves __attribute__((vector_size(16)));
typedef float FourFloats __attribute__((vector_size(16)));

inline float widen(uint16_t bits) { return __builtin_ia32_vcvtph2ps(EightHalves{short(bits)})[0]; }
inline uint16_t narrow(float value) { return __builtin_ia32_vcvtps2ph(FourFloats{value}, 0)[0]; }
