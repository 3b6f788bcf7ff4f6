// Draws a token as the host's sampler does. Each of SLICES warps lists the best of its slice of the vocabulary, in
// order, and one warp then merges the lists.

#define SLICES 128u
#define MAX_TOP_K 128u
#define NO_TOKEN 0xffffffffu

struct Candidate {
    float logit;
    u32 token;
};

struct Shortlist {
    // For the normaliser, from before the penalty.
    float top, total;
    Candidate best[MAX_TOP_K];
};

struct Sample {
    GLOBAL const float *logits;
    GLOBAL u32 *seen;
    GLOBAL Shortlist *lists;
    GLOBAL u32 *token;
    GLOBAL float *logprob;
    u32 vocab, top_k;
    float temperature, top_p, min_p, repeat_penalty, chance;
    u32 unused;
};

INLINE Candidate candidate(float logit, u32 token) {
    Candidate made = {logit, token};
    return made;
}

INLINE bool is_likelier(Candidate a, Candidate b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

INLINE Candidate warp_likeliest(Candidate own) {
#pragma unroll
    for (u32 mask = LANES / 2; mask > 0; mask /= 2) {
        Candidate other = candidate(from_lane_xor(own.logit, mask), from_lane_xor(own.token, mask));
        if (is_likelier(other, own)) own = other;
    }
    return own;
}

INLINE float penalised(GIVEN Sample &p, u32 token) {
    float logit = p.logits[token];
    if (p.repeat_penalty == 1.0f || !(p.seen[token / 32] >> (token % 32) & 1)) return logit;
    return fminf(fmaxf(logit > 0.0f ? logit / p.repeat_penalty : logit * p.repeat_penalty, LOWEST), -LOWEST);
}

// Of every `step`th token from `first`, the likeliest that comes after `taken`, if that is a token.
INLINE Candidate next_best(GIVEN Sample &p, u32 first, u32 step, Candidate taken) {
    Candidate best = candidate(LOWEST, NO_TOKEN);
#pragma unroll 8
    for (u32 token = first; token < p.vocab; token += step) {
        Candidate next = candidate(penalised(p, token), token);
        if ((taken.token == NO_TOKEN || is_likelier(taken, next)) && is_likelier(next, best)) best = next;
    }
    return best;
}

KERNEL(shortlist, Sample) {
    u32 first = block.x * THREADS + tid, step = SLICES * LANES, lane = tid % LANES;
    GLOBAL Shortlist *list = p.lists + first / LANES;
    float top = LOWEST, total = 0.0f;
#pragma unroll 8
    for (u32 token = first; token < p.vocab; token += step) top = fmaxf(top, p.logits[token]);
    top = warp_max(top);
#pragma unroll 8
    for (u32 token = first; token < p.vocab; token += step) total += expf(p.logits[token] - top);
    total = warp_sum(total);

    Candidate none = candidate(LOWEST, NO_TOKEN), own = next_best(p, first, step, none);
    for (u32 rank = 0; rank < p.top_k; rank++) {
        Candidate best = warp_likeliest(own);
        if (lane == 0) list->best[rank].logit = best.logit, list->best[rank].token = best.token;
        if (best.token == NO_TOKEN || rank + 1 == p.top_k) continue;
        // The whole warp looks for the winner's next.
        u32 winner = best.token % step;
        Candidate next = warp_likeliest(next_best(p, winner + lane * step, step * LANES, best));
        if (winner == first) own = next;
    }
    if (lane == 0) list->top = top, list->total = total;
}

KERNEL(draw_token, Sample) {
    SHARED u32 cursors[SLICES], tokens[MAX_TOP_K];
    SHARED float weights[MAX_TOP_K];
    if (tid >= LANES) return;
    float top = LOWEST, total = 0.0f;
    for (u32 s = tid; s < SLICES; s += LANES) top = fmaxf(top, p.lists[s].top), cursors[s] = 0;
    top = warp_max(top);
    for (u32 s = tid; s < SLICES; s += LANES) total += p.lists[s].total * expf(p.lists[s].top - top);
    float normaliser = top + logf(warp_sum(total)), likeliest = 0.0f, sum = 0.0f;

    u32 count = 0;
    for (; count < p.top_k; count++) {
        Candidate own = candidate(LOWEST, NO_TOKEN);
        u32 from = 0;
#pragma unroll
        for (u32 i = 0; i < SLICES / LANES; i++) {
            u32 s = i * LANES + tid;
            Candidate next = candidate(p.lists[s].best[cursors[s]].logit, p.lists[s].best[cursors[s]].token);
            if (is_likelier(next, own)) own = next, from = s;
        }
        Candidate best = warp_likeliest(own);
        if (best.token == NO_TOKEN) break;
        if (best.token == own.token) cursors[from]++;
        if (count == 0) likeliest = best.logit;
        float weight = best.logit == likeliest ? 1.0f : expf((best.logit - likeliest) / p.temperature);
        if (tid == 0) tokens[count] = best.token, weights[count] = weight;
        sum += weight;
    }
    if (tid > 0) return;

    u32 kept = 0;
    float allowed = 0.0f;
    while (kept < count && weights[kept] > 0.0f && weights[kept] >= p.min_p) {
        allowed += weights[kept++];
        if (p.top_p < 1.0f && allowed >= p.top_p * sum) break;
    }
    // Logits that are not numbers leave no candidate. The steps queued behind still need a token that exists.
    u32 token = count > 0 ? tokens[0] : 0;
    float left = p.chance * allowed;
    for (u32 i = 0; i < kept && left >= 0.0f; i++) token = tokens[i], left -= weights[i];
    *p.token = token;
    *p.logprob = p.logits[token] - normaliser;
    p.seen[token / 32] |= 1u << (token % 32);
}
