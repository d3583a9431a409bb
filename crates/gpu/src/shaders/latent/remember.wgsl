// Normalises and rotates a row's shared key and writes it into its page. The workgroups after the first rotate the
// row's queries in place, from the quad at `QUERIES` on.

@group(0) @binding(2) var<storage, read> projected: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> queries: array<vec4f>;
@group(0) @binding(4) var<storage, read> vectors: array<vec4f>;

const THREADS = KEY_QUADS;

var<workgroup> magnitudes: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) quad: u32) {
    let row = id.y;
    if id.x > 0 {
        let is_rotated = 2 * quad < ROPE_PAIRS;
        let place = start_of(QUERIES, row, id.x - 1) + select(0, quad, is_rotated);
        let query = rotate(row, quad, queries[place], 0);
        if is_rotated {
            queries[place] = query;
        }
        return;
    }
    var components = projected[start_of(KEYS, row, 0) + quad];
    let measured = measure(NORM, select(vec2f(), moments_of(components), quad < NORM.quads), quad);
    if quad < NORM.quads {
        components = apply(NORM, measured, components, quad);
    }
    components = rotate(row, quad, components, FIRST_ROTATED);

    var largest = 0.0;
    if SCALED {
        magnitudes[quad] = magnitude(components);
        workgroupBarrier();
        for (var other = 0u; other < 4; other++) {
            largest = max(largest, magnitudes[quad / 4 * 4 + other]);
        }
    }
    let start = key_row(row, position_of(row));
    store(start + quad, start + KEY_QUADS + quad / 4, components, largest);
}
