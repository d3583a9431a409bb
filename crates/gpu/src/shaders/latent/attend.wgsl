// Latent attention. A workgroup takes four *bands* of four heads of one row, and every `SPLITS`th block of the tokens
// that it sees. Each thread scores one token of a block for a band, and then weighs a few quads of the latents.

// The queries' plain parts in the latent's space, and the queries themselves for their rotary parts.
@group(0) @binding(2) var<storage, read> absorbed: array<vec4f>;
@group(0) @binding(3) var<storage, read> queries: array<vec4f>;
@group(0) @binding(4) var<storage, read> chosen: array<u32>;
// With one split, what each query finds. Otherwise, what `attention/merge.wgsl` takes.
@group(0) @binding(5) var<storage, read_write> output: array<vec4f>;

const BLOCK = 64u;
const THREADS = 4 * BLOCK;
// A share is one quad of the latent for one band.
const OWN_SHARES = (4 * QUADS + THREADS - 1) / THREADS;

// By band, then token.
var<workgroup> scores: array<vec4f, THREADS>;
var<workgroup> token_weights: array<vec4f, THREADS>;
var<workgroup> key_rows: array<u32, BLOCK>;
var<workgroup> decays: array<vec4f, 4>;
var<workgroup> peaks: array<vec4f, 4>;

fn score(row: u32, heads: vec4u, start: u32) -> vec4f {
    var sums = vec4f();
    for (var quad = 0u; quad < QUADS; quad++) {
        let at = (row * HEADS + heads) * QUADS + quad;
        let asked = transpose(mat4x4f(absorbed[at.x], absorbed[at.y], absorbed[at.z], absorbed[at.w]));
        sums = multiply_add(asked, key(start, quad), sums);
    }
    for (var quad = QUADS; quad < KEY_QUADS; quad++) {
        let at = start_of(ROTARY, row, 0) + heads * ROTARY.step + quad - QUADS;
        let asked = transpose(mat4x4f(queries[at.x], queries[at.y], queries[at.z], queries[at.w]));
        sums = multiply_add(asked, key(start, quad), sums);
    }
    return sums * SCORE_SCALE;
}

fn conclude(query: u32, split: u32, quad: u32, sum: vec4f, weights: vec2f) {
    if SPLITS == 1 {
        output[query * QUADS + quad] = sum / weights.y;
        return;
    }
    let start = (query * SPLITS + split) * (QUADS + 1);
    output[start + quad] = sum;
    if quad == 0 {
        output[start + QUADS] = vec4(weights, 0, 0);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = id.z;
    let is_thinned = CHOSEN > 0 && position_of(row) >= CHOSEN;
    let count = select(position_of(row) + 1, CHOSEN, is_thinned);
    let band = thread / BLOCK;
    let heads = min(16 * id.y + 4 * band + vec4u(0, 1, 2, 3), vec4(HEADS - 1));

    var largest = vec4(MASKED);
    var sums = array<mat4x4f, OWN_SHARES>();
    var totals = array<vec4f, OWN_SHARES>();
    for (var first = id.x * BLOCK; first < count; first += SPLITS * BLOCK) {
        // The last token stands in for those beyond it, which changes no maximum.
        var token = min(first + thread % BLOCK, count - 1);
        if is_thinned {
            token = chosen[row * CHOSEN + token];
        }
        let start = key_row(row, token);
        let own_score = score(row, heads, start);
        scores[thread] = own_score;
        workgroupBarrier();

        let before = largest;
        for (var other = 0u; other < BLOCK; other++) {
            largest = max(largest, scores[band * BLOCK + other]);
        }
        token_weights[thread] = exp(own_score - largest);
        if band == 0 {
            key_rows[thread] = start;
        }
        if thread % BLOCK == 0 {
            decays[band] = exp(before - largest);
        }
        workgroupBarrier();

        for (var own = 0u; own < OWN_SHARES && own * THREADS + thread < 4 * QUADS; own++) {
            let share = own * THREADS + thread;
            sums[own] = scale_columns(sums[own], decays[share / QUADS]);
            totals[own] *= decays[share / QUADS];
            for (var index = 0u; index < min(BLOCK, count - first); index++) {
                let weights = token_weights[share / QUADS * BLOCK + index];
                sums[own] = add_outer(sums[own], key(key_rows[index], share % QUADS), weights);
                totals[own] += weights;
            }
        }
    }
    if thread % BLOCK == 0 {
        peaks[band] = largest;
    }
    workgroupBarrier();

    for (var own = 0u; own < OWN_SHARES && own * THREADS + thread < 4 * QUADS; own++) {
        let share = own * THREADS + thread;
        for (var index = 0u; index < 4; index++) {
            let head = 16 * id.y + share / QUADS * 4 + index;
            if head < HEADS {
                let weights = vec2(peaks[share / QUADS][index], totals[own][index]);
                conclude(row * HEADS + head, id.x, share % QUADS, sums[own][index], weights);
            }
        }
    }
}
