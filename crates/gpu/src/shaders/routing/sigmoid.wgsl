// Biased sigmoids choose, within the groups whose two best are best, and plain sigmoids weigh.

const GROUP_SIZE = EXPERTS / GROUPS;

var<workgroup> merits: array<i32, GROUPS>;

fn likelihood(row: u32, expert: u32) -> f32 {
    return sigmoid(vec4(logit_of(row, expert))).x;
}

fn merit(group: u32) -> i32 {
    var first = LOWEST;
    var second = LOWEST;
    for (var expert = group * GROUP_SIZE; expert < (group + 1) * GROUP_SIZE; expert++) {
        second = max(second, min(first, keys[expert]));
        first = max(first, keys[expert]);
    }
    return key_of(score_of(first) + select(0, score_of(second), GROUP_SIZE > 1));
}

fn fill_keys(row: u32, thread: u32) {
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        keys[expert] = key_of(likelihood(row, expert) + vectors[BIAS + expert / 4][expert % 4]);
    }
    if OPEN_GROUPS < GROUPS {
        workgroupBarrier();
        if thread < GROUPS {
            merits[thread] = merit(thread);
        }
        workgroupBarrier();
        for (var expert = thread; expert < EXPERTS; expert += THREADS) {
            let own = expert / GROUP_SIZE;
            var rank = 0u;
            for (var other = 0u; other < GROUPS; other++) {
                rank += u32(beats(vec2(merits[other], i32(other)), vec2(merits[own], i32(own))));
            }
            keys[expert] = select(LOWEST, keys[expert], rank < OPEN_GROUPS);
        }
    }
}

fn weight_at(row: u32, rank: u32) -> f32 {
    var total = 0.0;
    for (var other = 0u; other < PER_TOKEN; other++) {
        total += likelihood(row, u32(best[other].y));
    }
    return likelihood(row, u32(best[rank].y)) / select(1, total + 1e-20, RENORMALIZED);
}
