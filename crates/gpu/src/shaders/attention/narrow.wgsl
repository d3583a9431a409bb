// Attention for few rows. A workgroup takes one query and every `SPLITS`th page, so the split depends on positions
// alone.

@group(0) @binding(2) var<storage, read> queries: array<vec4f>;
// For each split, its weighted values and then its largest score and total weight.
@group(0) @binding(3) var<storage, read_write> splits: array<vec4f>;

const THREADS = 4 * PAGE_TOKENS;
// Threads that share one quad of the values, and the tokens of a page that each has.
const LANES = THREADS / QUADS;
const OWN_TOKENS = (PAGE_TOKENS + LANES - 1) / LANES;

var<workgroup> partial_scores: array<f32, THREADS>;
var<workgroup> scores: array<f32, PAGE_TOKENS>;
var<workgroup> partial_sums: array<vec4f, THREADS>;
var<workgroup> partial_totals: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = id.z;
    let query = row * HEADS + id.y;
    let tokens = position_of(row) + 1;
    let seen = first_seen(vec4(position_of(row))).x;
    let lane = thread / QUADS;

    var largest = MASKED;
    var total = 0.0;
    var sum = vec4f();
    for (var page = seen / PAGE_TOKENS + id.x; page * PAGE_TOKENS < tokens; page += SPLITS) {
        let slab = slab_of(row, page, id.y / (HEADS / KV_HEADS));
        let first = max(seen, page * PAGE_TOKENS) % PAGE_TOKENS;
        let last = min(PAGE_TOKENS, tokens - page * PAGE_TOKENS) - 1;
        // The values are loaded early, with a visible token in place of each masked one, so that all loads overlap.
        var values = array<vec4f, OWN_TOKENS>();
        for (var step = 0u; step < OWN_TOKENS; step++) {
            values[step] = value(slab, clamp(step * LANES + lane, first, last), thread % QUADS);
        }
        var products = vec4f();
        for (var step = 0u; step < QUADS / 4; step++) {
            let quad = 4 * step + thread / PAGE_TOKENS;
            products = fma(queries[query * QUADS + quad], key(slab, thread % PAGE_TOKENS, quad), products);
        }
        partial_scores[thread] = (products.x + products.y) + (products.z + products.w);
        workgroupBarrier();
        if thread < PAGE_TOKENS {
            var score = 0.0;
            for (var part = 0u; part < 4; part++) {
                score += partial_scores[part * PAGE_TOKENS + thread];
            }
            scores[thread] = select(MASKED, score, first <= thread && thread <= last);
        }
        workgroupBarrier();

        let before = largest;
        for (var token = 0u; token < PAGE_TOKENS; token++) {
            largest = max(largest, scores[token]);
        }
        total *= exp(before - largest);
        sum *= exp(before - largest);
        for (var step = 0u; step < OWN_TOKENS; step++) {
            let token = step * LANES + lane;
            let weight = select(0, exp(scores[min(token, last)] - largest), first <= token && token <= last);
            total += weight;
            sum = fma(values[step], vec4(weight), sum);
        }
    }
    partial_sums[thread] = sum;
    partial_totals[thread] = total;
    workgroupBarrier();

    if lane == 0 {
        for (var other = 1u; other < LANES; other++) {
            sum += partial_sums[other * QUADS + thread];
            total += partial_totals[other * QUADS];
        }
        let split = (query * SPLITS + id.x) * (QUADS + 1);
        splits[split + thread] = sum;
        if thread == 0 {
            splits[split + QUADS] = vec4(largest, total, 0, 0);
        }
    }
}
