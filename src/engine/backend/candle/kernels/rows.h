// Kernels that go over rows once.

struct Put {
    GLOBAL u32 *to;
    size_t count;
    u32 words[256];
};

KERNEL(put_words, Put) {
    for (u32 i = tid; i < p.count; i += THREADS) p.to[i] = p.words[i];
}

struct Transfer {
    GLOBAL const u32 *from;
    GLOBAL u32 *to;
    size_t count;
};

KERNEL(transfer_words, Transfer) {
    size_t i = size_t(block.x) * THREADS + tid;
    if (i < p.count) p.to[i] = p.from[i];
}

struct LookUp {
    GLOBAL const char *table;
    GLOBAL const u32 *ids;
    GLOBAL float *out;
    u32 type, cols;
    size_t rows;
};

KERNEL(look_up, LookUp) {
    u32 col = block.y * THREADS + tid;
    if (col >= p.cols) return;
    p.out[size_t(block.x) * p.cols + col] = weight_at(row_of(p.table, p.type, p.ids[block.x], p.cols), p.type, col);
}

struct Norm {
    GLOBAL float4 *stream;
    GLOBAL const float4 *addend;
    GLOBAL const float4 *weights;
    GLOBAL float4 *out;
    u32 width;
    float eps;
    size_t rows;
};

KERNEL(add_and_norm, Norm) {
    SHARED float squares[WARPS];
    u32 fours = p.width / 4, first = block.x * fours;
    float sum = 0.0f;
    for (u32 i = tid; i < fours; i += THREADS) {
        float4 x = p.stream[first + i];
        if (p.addend) {
            float4 more = p.addend[first + i];
            x.x += more.x, x.y += more.y, x.z += more.z, x.w += more.w;
            p.stream[first + i] = x;
        }
        sum += x.x * x.x + x.y * x.y + x.z * x.z + x.w * x.w;
    }
    if (!p.weights) return;
    sum = warp_sum(sum);
    if (tid % LANES == 0) squares[tid / LANES] = sum;
    block_barrier();
    float scale = 1.0f / sqrtf((squares[0] + squares[1] + squares[2] + squares[3]) / float(p.width) + p.eps);
    for (u32 i = tid; i < fours; i += THREADS) {
        float4 x = p.stream[first + i], w = p.weights[i];
        x.x *= scale * w.x, x.y *= scale * w.y, x.z *= scale * w.z, x.w *= scale * w.w;
        p.out[first + i] = x;
    }
}

struct Gate {
    GLOBAL const float *gate;
    GLOBAL const float *up;
    GLOBAL float *out;
    u32 gate_stride, up_stride, width, rows;
};

KERNEL(gate_rows, Gate) {
    size_t row = block.x, col = block.y * THREADS + tid;
    if (col >= p.width) return;
    p.out[row * p.width + col] = silu(p.gate[row * p.gate_stride + col]) * p.up[row * p.up_stride + col];
}

struct Narrow {
    GLOBAL const float *from;
    GLOBAL u16 *to;
    u32 type, count;
};

KERNEL(narrow_rows, Narrow) {
    u32 i = block.x * THREADS + tid;
    if (i >= p.count) return;
    float x = p.from[i];
    if (p.type == TYPE_F16) {
        p.to[i] = to_half(within_half(x));
    } else {
        u32 high = to_bits(x) & 0xffff0000u;
        p.to[i] = u16(high >> 16);
        p.to[p.count + i] = u16((to_bits(x - from_bits(high)) + 0x8000u) >> 16);
    }
}
