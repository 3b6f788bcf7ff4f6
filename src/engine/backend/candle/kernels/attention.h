// Attention that reads the KV pages where they lie.
//
// A layer's part of a page is the keys of each head, then the values of each, in F16. A page has one token for each
// lane. Keys lie as [head_dim / 8][token][8], so that a warp reads one straight run while each lane sums its own
// token's scores. Values lie as [token][head_dim], with the lanes across the head.

#define PAGE_TOKENS LANES
#define MAX_SPLITS 64u

struct Page {
    GLOBAL u16 *halves;
};

struct Attention {
    GLOBAL float *queries;
    GLOBAL const float *keys;
    GLOBAL const float *values;
    GLOBAL const float *query_norm;
    GLOBAL const float *key_norm;
    GLOBAL const float *frequencies;
    GLOBAL const Page *pages;
    GLOBAL float *partial;
    GLOBAL float *out;
    u32 query_stride, key_stride, value_stride;
    u32 heads, kv_heads, head_dim;
    u32 start, position, rows, splits;
    u32 window, pairs, norms_values, gated;
    float eps, amplitude, scale;
    Curve cap;
    u32 together;
};

// `head` counts the key heads and then the value heads.
INLINE GLOBAL u16 *head_in(GIVEN Attention &p, u32 page, u32 head) {
    return p.pages[page].halves + p.start + head * PAGE_TOKENS * p.head_dim;
}

// `head` counts the heads of all rows.
INLINE GLOBAL float *query_of(GIVEN Attention &p, u32 head) {
    return p.queries + head / p.heads * p.query_stride + head % p.heads * p.head_dim * (1 + p.gated);
}

INLINE float through_gate(GIVEN Attention &p, u32 head, u32 dim, float x) {
    return p.gated ? x * sigmoid(query_of(p, head)[p.head_dim + dim]) : x;
}

// A block for each row and query head, and then for each KV head that is stored.
KERNEL(rotate_and_store, Attention) {
    SHARED float sums[WARPS];
    bool is_query = block.y < p.heads;
    u32 row = block.x, head = is_query ? block.y : block.y - p.heads, position = p.position + row;
    GLOBAL float *query = query_of(p, row * p.heads + head);
    GLOBAL const float *from = query;
    GLOBAL const float *value = query;
    GLOBAL const float *norm = p.query_norm;
    if (!is_query) {
        from = p.keys + row * p.key_stride + head * p.head_dim, norm = p.key_norm;
        value = p.values + row * p.value_stride + head * p.head_dim;
    }
    float scale = norm ? norm_factor(from, p.head_dim, p.eps, sums, tid) : 1.0f;
    float value_scale = !is_query && p.norms_values ? norm_factor(value, p.head_dim, p.eps, sums, tid) : 1.0f;
    for (u32 pair = tid; pair < p.head_dim / 2; pair += THREADS) {
        bool turns = pair < p.pairs;
        u32 dims[2] = {turns ? pair : 2 * pair, turns ? pair + p.pairs : 2 * pair + 1};
        float a = from[dims[0]], b = from[dims[1]], cosine = 1.0f, sine = 0.0f;
        if (norm) a *= scale * norm[dims[0]], b *= scale * norm[dims[1]];
        if (turns) {
            float angle = float(position) * p.frequencies[pair];
            cosine = cosf(angle) * p.amplitude, sine = sinf(angle) * p.amplitude;
        }
        float turned[2] = {a * cosine - b * sine, b * cosine + a * sine};
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            u32 dim = dims[i], page = position / PAGE_TOKENS, token = position % PAGE_TOKENS;
            if (is_query) {
                query[dim] = turned[i];
            } else {
                GLOBAL u16 *keys = head_in(p, page, head);
                GLOBAL u16 *values = head_in(p, page, p.kv_heads + head);
                keys[(dim / 8 * PAGE_TOKENS + token) * 8 + dim % 8] = to_half(within_half(turned[i]));
                values[token * p.head_dim + dim] = to_half(within_half(value[dim] * value_scale));
            }
        }
    }
}

template <u32 QUERIES, u32 SPANS> struct Tile {
    alignas(16) float queries[QUERIES][SPANS * THREADS];
    alignas(16) float weights[WARPS][PAGE_TOKENS][QUERIES];
    float sums[WARPS][SPANS * THREADS];
    float tops[WARPS], totals[WARPS];
};

// A block takes QUERIES queries that share a KV head, so that head is read once for all of them. Its warps take
// pages in turn, each with a running softmax of its own. A lane holds 4 dimensions of each of SPANS spans of 128.
template <u32 QUERIES, u32 SPANS>
INLINE void attend_tile(GIVEN Attention &p, LOCAL Tile<QUERIES, SPANS> &tile, uint3 place, u32 self) {
    u32 lane = self % LANES, warp = self / LANES, kv_head = place.y, split = place.z;
    u32 group = p.heads / p.kv_heads, first = place.x * QUERIES, count = lesser(QUERIES, p.rows * group - first);
    u32 ends[QUERIES];
    float tops[QUERIES], totals[QUERIES], sums[QUERIES][SPANS * 4];
#pragma unroll
    for (u32 q = 0; q < QUERIES; q++) {
        u32 index = first + lesser(q, count - 1), row = index / group;
        GLOBAL const float *query = query_of(p, row * p.heads + kv_head * group + index % group);
#pragma unroll
        for (u32 span = 0; span < SPANS; span++) {
            u32 dim = span * THREADS + self;
            tile.queries[q][dim] = query[lesser(dim, p.head_dim - 1)];
        }
        ends[q] = p.position + row + 1, tops[q] = LOWEST, totals[q] = 0.0f;
#pragma unroll
        for (u32 i = 0; i < SPANS * 4; i++) sums[q][i] = 0.0f;
    }
    block_barrier();

    u32 end = ends[QUERIES - 1] > p.together ? ends[QUERIES - 1] : p.together;
    u32 earliest = (ends[0] - lesser(ends[0], p.window)) / PAGE_TOKENS;
    for (u32 page = earliest + split * WARPS + warp; page * PAGE_TOKENS < end; page += p.splits * WARPS) {
        GLOBAL const uint4 *keys = (GLOBAL const uint4 *)head_in(p, page, kv_head) + lane;
        GLOBAL const uint2 *values = (GLOBAL const uint2 *)head_in(p, page, p.kv_heads + kv_head);
        float scores[QUERIES];
#pragma unroll
        for (u32 q = 0; q < QUERIES; q++) scores[q] = 0.0f;
#pragma unroll 8
        for (u32 i = 0; i < p.head_dim / 8; i++) {
            Eight key = eight_halves<TYPE_F16>(keys[i * PAGE_TOKENS]);
#pragma unroll
            for (u32 q = 0; q < QUERIES; q++) {
                LOCAL const float4 *query = (LOCAL const float4 *)&tile.queries[q][8 * i];
                scores[q] = add_dot(scores[q], key, eight_of(query[0], query[1]));
            }
        }
#pragma unroll
        for (u32 q = 0; q < QUERIES; q++) {
            u32 position = page * PAGE_TOKENS + lane;
            bool seen = position < ends[q] ? ends[q] - position <= p.window : position < p.together;
            float score = seen ? bent(p.cap, scores[q] * p.scale) : LOWEST, top = fmaxf(tops[q], warp_max(score));
            float weight = seen ? expf(score - top) : 0.0f, fade = expf(tops[q] - top);
            tops[q] = top, totals[q] = totals[q] * fade + weight;
            tile.weights[warp][lane][q] = weight;
#pragma unroll
            for (u32 i = 0; i < SPANS * 4; i++) sums[q][i] *= fade;
        }
        warp_barrier();
        // Later slots of the page hold anything, and even a weight of 0 would let a NaN through.
        u32 tokens = lesser(PAGE_TOKENS, end - page * PAGE_TOKENS), fours = p.head_dim / 4;
#pragma unroll 8
        for (u32 token = 0; token < tokens; token++) {
#pragma unroll
            for (u32 span = 0; span < SPANS; span++) {
                uint2 packed = values[token * fours + lesser(span * LANES + lane, fours - 1)];
                float value[4] = {from_half(packed.x), from_half(packed.x >> 16), from_half(packed.y),
                                  from_half(packed.y >> 16)};
#pragma unroll
                for (u32 q = 0; q < QUERIES; q++) {
#pragma unroll
                    for (u32 i = 0; i < 4; i++) sums[q][span * 4 + i] += tile.weights[warp][token][q] * value[i];
                }
            }
        }
        warp_barrier();
    }

#pragma unroll
    for (u32 q = 0; q < QUERIES; q++) {
        if (q >= count) break;
        float total = warp_sum(totals[q]), top = LOWEST, shares[WARPS];
        if (lane == 0) tile.tops[warp] = tops[q], tile.totals[warp] = total;
#pragma unroll
        for (u32 i = 0; i < SPANS * 4; i++) tile.sums[warp][(i / 4 * LANES + lane) * 4 + i % 4] = sums[q][i];
        block_barrier();
        total = 0.0f;
#pragma unroll
        for (u32 w = 0; w < WARPS; w++) top = fmaxf(top, tile.tops[w]);
#pragma unroll
        for (u32 w = 0; w < WARPS; w++) shares[w] = expf(tile.tops[w] - top), total += shares[w] * tile.totals[w];
        u32 head = (first + q) / group * p.heads + kv_head * group + (first + q) % group;
        bool whole = p.splits == 1;
        GLOBAL float *out = whole ? p.out + head * p.head_dim : p.partial + (head * p.splits + split) * (p.head_dim + 2);
        for (u32 dim = self; dim < p.head_dim; dim += THREADS) {
            float sum = 0.0f;
#pragma unroll
            for (u32 w = 0; w < WARPS; w++) sum += shares[w] * tile.sums[w][dim];
            out[dim] = whole ? through_gate(p, head, dim, sum / total) : sum;
        }
        if (!whole && self == 0) out[p.head_dim] = top, out[p.head_dim + 1] = total;
        block_barrier();
    }
}

#define ATTEND(name, QUERIES, SPANS)                                                                                   \
    KERNEL(name, Attention) {                                                                                          \
        SHARED float4 memory[sizeof(Tile<QUERIES, SPANS>) / sizeof(float4)];                                           \
        attend_tile<QUERIES, SPANS>(p, *(LOCAL Tile<QUERIES, SPANS> *)memory, block, tid);                             \
    }

ATTEND(attend_1, 1, 1)
ATTEND(attend_4, 4, 1)
ATTEND(attend_8, 8, 1)
ATTEND(attend_wide, 4, 2)
ATTEND(attend_widest, 4, 4)

// A block for each row and query head. Each split has left its sums, its top score and its total weight.
KERNEL(merge_splits, Attention) {
    SHARED float shares[MAX_SPLITS];
    u32 stride = p.head_dim + 2, lane = tid % LANES;
    GLOBAL const float *splits = p.partial + block.x * p.splits * stride;
    float top = LOWEST, total = 0.0f;
    for (u32 s = lane; s < p.splits; s += LANES) top = fmaxf(top, splits[s * stride + p.head_dim]);
    top = warp_max(top);
    for (u32 s = lane; s < p.splits; s += LANES) {
        float share = expf(splits[s * stride + p.head_dim] - top);
        total += share * splits[s * stride + p.head_dim + 1];
        if (tid < LANES) shares[s] = share;
    }
    total = warp_sum(total);
    block_barrier();
    for (u32 dim = tid; dim < p.head_dim; dim += THREADS) {
        float sum = 0.0f;
#pragma unroll 8
        for (u32 s = 0; s < p.splits; s++) sum += shares[s] * splits[s * stride + dim];
        p.out[block.x * p.head_dim + dim] = through_gate(p, block.x, dim, sum / total);
    }
}
