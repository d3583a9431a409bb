// Chooses a row's experts, best first and ties to the lower index, and writes them from choice `call.first` on.
//
// An expert's rank is how many others beat it. Comparing all pairs is slow, so they first compete in *heats* of 16. The
// key that `PER_TOKEN` winners reach is a bar that few other experts do, and only those *finalists* are ranked.
//
// The kind of routing supplies `fill_keys` and `weight_at`.

@group(0) @binding(0) var<storage, read> logits: array<f32>;
// An expert, and the bits of its weight.
@group(0) @binding(1) var<storage, read_write> choices: array<vec2u>;
@group(0) @binding(2) var<storage, read> vectors: array<vec4f>;

const THREADS = 256u;
const HEATS = (EXPERTS + 15) / 16;
const LOWEST = -0x7fffffffi - 1;

var<workgroup> keys: array<i32, EXPERTS>;
var<workgroup> winners: array<i32, HEATS>;
var<workgroup> bar: atomic<i32>;
var<workgroup> finalist_count: atomic<u32>;
// A key and its expert.
var<workgroup> finalists: array<vec2i, EXPERTS>;
var<workgroup> best: array<vec2i, PER_TOKEN>;

fn logit_of(row: u32, expert: u32) -> f32 {
    return logits[4 * start_of(LOGITS, row, 0) + expert];
}

// Keys are integers, so every choice is a real expert whatever the logits are.
fn key_of(score: f32) -> i32 {
    return ordered(bitcast<i32>(score));
}

fn score_of(key: i32) -> f32 {
    return bitcast<f32>(ordered(key));
}

// Each is a key and an index.
fn beats(rival: vec2i, own: vec2i) -> bool {
    return (rival.x > own.x) | ((rival.x == own.x) & (rival.y < own.y));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    fill_keys(id.x, thread);
    if thread == 0 {
        atomicStore(&bar, LOWEST);
        atomicStore(&finalist_count, 0u);
    }
    workgroupBarrier();
    for (var heat = thread; heat < HEATS; heat += THREADS) {
        var winner = LOWEST;
        for (var index = 0u; index < 16; index++) {
            let expert = index * HEATS + heat;
            winner = max(winner, select(LOWEST, keys[min(expert, EXPERTS - 1)], expert < EXPERTS));
        }
        winners[heat] = winner;
    }
    workgroupBarrier();
    for (var heat = thread; heat < HEATS; heat += THREADS) {
        var as_good = 0u;
        for (var other = 0u; other < HEATS; other++) {
            as_good += u32(winners[other] >= winners[heat]);
        }
        if as_good >= PER_TOKEN {
            atomicMax(&bar, winners[heat]);
        }
    }
    workgroupBarrier();
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        if keys[expert] >= atomicLoad(&bar) {
            finalists[atomicAdd(&finalist_count, 1u)] = vec2(keys[expert], i32(expert));
        }
    }
    workgroupBarrier();
    let count = atomicLoad(&finalist_count);
    for (var index = thread; index < count; index += THREADS) {
        let own = finalists[index];
        var rank = 0u;
        for (var other = 0u; other < count; other++) {
            rank += u32(beats(finalists[other], own));
        }
        if rank < PER_TOKEN {
            best[rank] = own;
        }
    }
    workgroupBarrier();
    for (var rank = thread; rank < PER_TOKEN; rank += THREADS) {
        let expert = u32(best[rank].y);
        var weight = weight_at(id.x, rank) * SCALE;
        if EXPERT_SCALES != ABSENT {
            weight *= vectors[EXPERT_SCALES + expert / 4][expert % 4];
        }
        choices[call.first + id.x * PER_TOKEN + rank] = vec2(expert, bitcast<u32>(weight));
    }
}
