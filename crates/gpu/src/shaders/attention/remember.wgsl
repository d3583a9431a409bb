// Rotates a row's queries and keys, and writes its keys and values into their page. A workgroup takes one head.

@group(0) @binding(2) var<storage, read> projected: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> queries: array<vec4f>;

var<workgroup> magnitudes: array<f32, QUADS>;

fn rotated(row: u32, head: u32, quad: u32) -> vec4f {
    const SIZE = 4 * QUADS;
    let own = projected[head + quad];
    if ADJACENT {
        let turns = vec4(turn_of(row, 2 * quad, SIZE), turn_of(row, 2 * quad + 1, SIZE));
        return own * turns.xxzz + own.yxwz * turns.yyww * vec4(-1, 1, -1, 1);
    }
    let pair = quad % (QUADS / 2) * 4;
    let turns = transpose(mat4x2f(
        turn_of(row, pair, SIZE), turn_of(row, pair + 1, SIZE),
        turn_of(row, pair + 2, SIZE), turn_of(row, pair + 3, SIZE),
    ));
    let other = projected[head + (quad + QUADS / 2) % QUADS];
    return own * turns[0] + select(other, -other, quad < QUADS / 2) * turns[1];
}

@compute @workgroup_size(QUADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) quad: u32) {
    let row = id.y;
    let start = row * (HEADS * QUADS + 2 * KV_STRIPS);
    if id.x < HEADS {
        queries[(row * HEADS + id.x) * QUADS + quad] = rotated(row, start + id.x * QUADS, quad) * SCORE_SCALE;
        return;
    }
    let head = (id.x - HEADS) / 2;
    let is_value = (id.x - HEADS) % 2 == 1;
    let keys = start + (HEADS + head) * QUADS;
    let components = select(rotated(row, keys, quad), projected[keys + KV_STRIPS + quad], is_value);

    var largest = 0.0;
    if SCALED {
        let sizes = abs(components);
        magnitudes[quad] = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
        workgroupBarrier();
        for (var other = 0u; other < QUADS; other++) {
            largest = max(largest, magnitudes[other]);
        }
    }
    let token = position_of(row) % PAGE_TOKENS;
    let slab = slab_of(page_of(row, position_of(row) / PAGE_TOKENS), head);
    let place = select(key_place(slab, token, quad), value_place(slab, token, quad), is_value);
    store(place, scale_place(slab, token, is_value), components, largest);
}
