// libcublas's one product, and the handles of libcurand that candle makes for every device.
#include <algorithm>
#include <cstring>
#include <vector>

#include "halves.h"
#include "machine.h"

namespace {

enum Status { OK = 0, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
enum Type { F32 = 0, F16 = 2, BF16 = 14 };
enum Operation { PLAIN = 0, TRANSPOSED = 1 };
enum Compute { IN_F32 = 68, IN_F32_PEDANTIC = 69 };

struct Handle {
    Gpu *gpu;
    Stream *stream;
};

size_t size_of(Type type) { return type == F32 ? 4 : 2; }

float value_at(const void *values, Type type, size_t index) {
    if (type == F32) return static_cast<const float *>(values)[index];
    uint32_t bits = static_cast<const uint16_t *>(values)[index], high = bits << 16;
    float value;
    memcpy(&value, &high, sizeof value);
    return type == F16 ? widen(bits) : value;
}

void check_matrix(const void *values, Type type, size_t rows, size_t cols, size_t leading, const char *what) {
    if (uintptr_t(values) % size_of(type) != 0) die("%s is misaligned", what);
    if (rows > 0 && cols > 0) check_range(values, ((cols - 1) * leading + rows) * size_of(type), what);
}

constexpr size_t RUN = 16;

// `count` vectors of `length`, each padded with zeros to `padded`.
std::vector<float> gather(const void *values, Type type, bool are_columns, size_t count, size_t length, size_t padded,
                          size_t leading, const char *what) {
    check_matrix(values, type, are_columns ? length : count, are_columns ? count : length, leading, what);
    std::vector<float> vectors(count * padded);
    for (size_t v = 0; v < count; v++)
        for (size_t i = 0; i < length; i++)
            vectors[v * padded + i] = value_at(values, type, are_columns ? v * leading + i : i * leading + v);
    return vectors;
}

float dot(const float *a, const float *b, size_t padded) {
    float sums[RUN] = {}, sum = 0;
    for (size_t start = 0; start < padded; start += RUN)
        for (size_t i = 0; i < RUN; i++) sums[i] += a[start + i] * b[start + i];
    for (float part : sums) sum += part;
    return sum;
}

} // namespace

EXPORT Status cublasCreate_v2(Handle **handle) {
    Turn turn;
    return *handle = new Handle{&current(), nullptr}, OK;
}

EXPORT Status cublasDestroy_v2(Handle *handle) { return delete handle, OK; }
EXPORT Status cublasSetStream_v2(Handle *handle, Stream *stream) { return handle->stream = stream, OK; }

EXPORT Status cublasGemmEx(Handle *handle, Operation on_a, Operation on_b, int m, int n, int k, const float *alpha,
                           const void *a, Type a_type, int lda, const void *b, Type b_type, int ldb, const float *beta,
                           float *c, Type c_type, int ldc, Compute compute, int) {
    Turn turn;
    Gpu &gpu = current(handle->stream);
    Running running(gpu, "cublasGemmEx");
    if (handle->gpu != &gpu) die("a handle of GPU %d is used on GPU %d", handle->gpu->index, gpu.index);
    if (unsigned(on_a) > TRANSPOSED || unsigned(on_b) > TRANSPOSED || m < 0 || n < 0 || k < 0) return INVALID_VALUE;
    if (lda < std::max(1, on_a ? k : m) || ldb < std::max(1, on_b ? n : k) || ldc < std::max(1, m))
        return INVALID_VALUE;
    bool known = a_type == F32 || a_type == F16 || (a_type == BF16 && gpu.capability >= 80);
    if (!known || b_type != a_type || c_type != F32 || (compute != IN_F32 && compute != IN_F32_PEDANTIC))
        return NOT_SUPPORTED;

    size_t padded = (k + RUN - 1) / RUN * RUN;
    std::vector<float> rows = gather(a, a_type, on_a == TRANSPOSED, m, k, padded, lda, "A");
    std::vector<float> cols = gather(b, b_type, on_b == PLAIN, n, k, padded, ldb, "B");
    check_matrix(c, F32, m, n, ldc, "C");
    for (size_t col = 0; col < size_t(n); col++) {
        for (size_t row = 0; row < size_t(m); row++) {
            float &out = c[col * ldc + row];
            // With a beta of 0, C need not hold numbers.
            out = *alpha * dot(&rows[row * padded], &cols[col * padded], padded) + (*beta == 0 ? 0 : *beta * out);
        }
    }
    return OK;
}

EXPORT int curandCreateGenerator(char **generator, int) { return *generator = new char, 0; }
EXPORT int curandDestroyGenerator(char *generator) { return delete generator, 0; }
EXPORT int curandSetStream(char *, Stream *) { return 0; }
EXPORT int curandSetPseudoRandomGeneratorSeed(char *, unsigned long long) { return 0; }
