// Attention for many rows. A workgroup takes one head of a *span*: up to 32 consecutive rows of a sequence, listed in
// the batch from `call.first` on. Page by page, each thread scores four tokens for a *band* of four rows, and then
// weighs one quad of the values for a few bands.

@group(0) @binding(2) var<storage, read> queries: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> found: array<vec4f>;
@group(0) @binding(4) var<storage, read> projected: array<vec4f>;
@group(0) @binding(5) var<storage, read> vectors: array<vec4f>;

const BANDS = SPAN_ROWS / 4;
const THREADS = 16 * BANDS;
// Threads that share one quad of the values, and the bands that each has.
const LANES = min(BANDS, THREADS / QUADS);
const OWN_BANDS = (BANDS + LANES - 1) / LANES;

// Each vector is of one band's rows.
var<workgroup> partial: array<vec4f, THREADS>;
var<workgroup> token_weights: array<vec4f, BANDS * PAGE_TOKENS>;
var<workgroup> decays: array<vec4f, BANDS>;
var<workgroup> peaks: array<vec4f, BANDS>;

// A column of scores for each of four tokens, 16 apart, by the queries that start at `starts`.
fn score(starts: vec4u, slab: u32, token: u32) -> mat4x4f {
    var scores = mat4x4f();
    for (var quad = 0u; quad < QUADS; quad++) {
        let at = starts + quad;
        let asked = transpose(mat4x4f(queries[at.x], queries[at.y], queries[at.z], queries[at.w]));
        let keys = mat4x4f(
            key(slab, token, quad), key(slab, token + 16, quad),
            key(slab, token + 32, quad), key(slab, token + 48, quad),
        );
        scores = multiply_add_all(asked, keys, scores);
    }
    return scores;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let head = id.x;
    let first_row = batch[call.first + 2 * id.y];
    let rows = batch[call.first + 2 * id.y + 1];
    let tokens = position_of(first_row) + rows;
    let band = thread / 16;
    let band_rows = min(4 * band + vec4u(0, 1, 2, 3), vec4(rows - 1));
    let positions = position_of(first_row) + band_rows;
    let firsts = first_seen(positions);
    let seen = first_seen(vec4(position_of(first_row))).x;
    let lane = thread / QUADS;

    var largest = vec4(MASKED);
    var total = vec4f();
    var sums = array<mat4x4f, OWN_BANDS>();
    for (var page = seen / PAGE_TOKENS; page * PAGE_TOKENS < tokens; page++) {
        let slab = slab_of(first_row, page, head / (HEADS / KV_HEADS));
        var scores = score(((first_row + band_rows) * HEADS + head) * QUADS, slab, thread % 16);
        for (var index = 0u; index < 4; index++) {
            let position = vec4(page * PAGE_TOKENS + 16 * index + thread % 16);
            scores[index] = select(vec4(MASKED), scores[index], (firsts <= position) & (position <= positions));
        }
        partial[thread] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        workgroupBarrier();

        let before = largest;
        for (var other = 0u; other < 16; other++) {
            largest = max(largest, partial[16 * band + other]);
        }
        let decay = exp(before - largest);
        total *= decay;
        for (var index = 0u; index < 4; index++) {
            // A page may lie wholly before a row's window.
            let weight = select(vec4f(), exp(scores[index] - largest), largest > vec4(MASKED));
            total += weight;
            token_weights[band * PAGE_TOKENS + 16 * index + thread % 16] = weight;
        }
        if thread % 16 == 0 {
            decays[band] = decay;
        }
        workgroupBarrier();

        for (var own = 0u; own < OWN_BANDS; own++) {
            sums[own] = scale_columns(sums[own], decays[min(own * LANES + lane, BANDS - 1)]);
        }
        // Masked tokens have no weight, but what lies in their place may not be a number.
        let first = max(seen, page * PAGE_TOKENS) % PAGE_TOKENS;
        let last = min(PAGE_TOKENS, tokens - page * PAGE_TOKENS) - 1;
        for (var four = first / 4 * 4; four <= last; four += 4) {
            for (var index = 0u; index < 4; index++) {
                let quad = value(slab, clamp(four + index, first, last), thread % QUADS);
                for (var own = 0u; own < OWN_BANDS; own++) {
                    let weights = token_weights[min(own * LANES + lane, BANDS - 1) * PAGE_TOKENS + four + index];
                    sums[own] = add_outer(sums[own], quad, weights);
                }
            }
        }
    }
    partial[thread] = total;
    if thread % 16 == 0 {
        peaks[band] = largest;
    }
    workgroupBarrier();

    for (var own = 0u; own < OWN_BANDS; own++) {
        let own_band = own * LANES + lane;
        if lane < LANES && own_band < BANDS {
            var totals = vec4f();
            for (var other = 0u; other < 16; other++) {
                totals += partial[16 * own_band + other];
            }
            for (var index = 0u; index < 4; index++) {
                let row = 4 * own_band + index;
                if row < rows {
                    let weights = vec2(peaks[own_band][index], totals[index]);
                    conclude(first_row + row, head, thread % QUADS, sums[own][index], weights);
                }
            }
        }
    }
}
