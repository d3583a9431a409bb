// Joins the first `call.count` splits of each query. Those beyond its own tokens have no weight.

@group(0) @binding(0) var<storage, read> splits: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> found: array<vec4f>;
@group(0) @binding(2) var<storage, read> projected: array<vec4f>;
@group(0) @binding(3) var<storage, read> vectors: array<vec4f>;

@compute @workgroup_size(QUADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) quad: u32) {
    let query = id.y * HEADS + id.x;
    let first = query * SPLITS * (QUADS + 1);
    // Loops of a fixed length unroll, so their loads overlap.
    var largest = splits[first + QUADS].x;
    for (var split = 1u; split < SPLITS; split++) {
        largest = max(largest, splits[first + min(split, call.count - 1) * (QUADS + 1) + QUADS].x);
    }
    var total = 0.0;
    var sum = vec4f();
    for (var split = 0u; split < SPLITS; split++) {
        let start = first + min(split, call.count - 1) * (QUADS + 1);
        let weights = splits[start + QUADS];
        let share = select(0, exp(weights.x - largest), split < call.count);
        total = fma(weights.y, share, total);
        sum = fma(splits[start + quad], vec4(share), sum);
    }
    conclude(id.y, id.x, quad, sum, vec2(largest, total));
}
