// Chooses a row's experts, best first and ties to the lower index. Each expert's rank is how many others beat it.

@group(0) @binding(0) var<storage, read> logits: array<f32>;
// An expert, and the bits of its weight.
@group(0) @binding(1) var<storage, read_write> choices: array<vec2u>;

const THREADS = 256u;

var<workgroup> keys: array<i32, EXPERTS>;
var<workgroup> best: array<u32, PER_TOKEN>;

// Maps floats to integers in the same order, and back. Even NaNs have a rank, so every choice is a real expert.
fn ordered(bits: i32) -> i32 {
    return bits ^ ((bits >> 31) & 0x7fffffff);
}

fn logit_at(rank: u32) -> f32 {
    return bitcast<f32>(ordered(keys[best[rank]]));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        keys[expert] = ordered(bitcast<i32>(logits[id.x * PADDED_EXPERTS + expert]));
    }
    workgroupBarrier();
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        let own = keys[expert];
        var rank = 0u;
        for (var other = 0u; other < EXPERTS; other++) {
            rank += u32(select(keys[other] > own, keys[other] >= own, other < expert));
        }
        if rank < PER_TOKEN {
            best[rank] = expert;
        }
    }
    workgroupBarrier();
    for (var rank = thread; rank < PER_TOKEN; rank += THREADS) {
        var total = 0.0;
        for (var other = 0u; other < PER_TOKEN; other++) {
            total += exp(logit_at(other) - logit_at(0));
        }
        choices[id.x * PER_TOKEN + rank] = vec2(best[rank], bitcast<u32>(exp(logit_at(rank) - logit_at(0)) / total));
    }
}
