// Normalises and rotates the heads of the rows from `call.first` on, and writes keys and values into their page. A
// workgroup takes one head: a query, or else a key or a value.

@group(0) @binding(2) var<storage, read> projected: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> queries: array<vec4f>;
@group(0) @binding(4) var<storage, read> vectors: array<vec4f>;

const THREADS = QUADS;

var<workgroup> magnitudes: array<f32, QUADS>;

// A norm may cover several heads, and then each of them measures them all.
fn normed(place: Place, norm: Norm, row: u32, head: u32, quad: u32) -> vec4f {
    let start = start_of(place, row, head);
    if norm.quads == 0 {
        return projected[start + quad];
    }
    let before = head * place.step % max(place.step, norm.quads);
    var moments = vec2f();
    for (var covered = quad; covered < norm.quads; covered += QUADS) {
        moments += moments_of(projected[start - before + covered]);
    }
    return apply(norm, measure(norm, moments, quad), projected[start + quad], before + quad);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) quad: u32) {
    let row = call.first + id.y;
    if id.x < HEADS {
        let query = rotate(row, quad, normed(QUERIES, QUERY_NORM, row, id.x, quad), 0);
        queries[(row * HEADS + id.x) * QUADS + quad] = query * SCORE_SCALE;
        return;
    }
    let head = (id.x - HEADS) / 2;
    let is_value = (id.x - HEADS) % 2 == 1;
    var components = vec4f();
    if is_value {
        components = normed(VALUES, VALUE_NORM, row, head, quad);
    } else {
        components = rotate(row, quad, normed(KEYS, KEY_NORM, row, head, quad), 0);
    }

    var largest = 0.0;
    if SCALED {
        magnitudes[quad] = magnitude(components);
        workgroupBarrier();
        for (var other = 0u; other < QUADS; other++) {
            largest = max(largest, magnitudes[other]);
        }
    }
    let token = position_of(row) % PAGE_TOKENS;
    let slab = slab_of(row, position_of(row) / PAGE_TOKENS, head);
    let place = select(key_place(slab, token, quad), value_place(slab, token, quad), is_value);
    store(place, scale_place(slab, token, is_value), components, largest);
}
