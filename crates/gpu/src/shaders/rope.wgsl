// Rotating a head of which each of a workgroup's `THREADS` has one quad.

var<workgroup> unrotated: array<f32, 4 * THREADS>;

// Rotates as far from quad `first` as the rope is wide. All threads call it together.
fn rotate(row: u32, thread: u32, own: vec4f, first: u32) -> vec4f {
    for (var index = 0u; index < 4; index++) {
        unrotated[4 * thread + index] = own[index];
    }
    workgroupBarrier();
    var rotated = own;
    for (var index = 0u; index < 4; index++) {
        let column = 4 * (thread - first) + index;
        if thread >= first && column < 2 * ROPE_PAIRS {
            let pair = select(column % ROPE_PAIRS, column / 2, ADJACENT);
            let partner = select((column + ROPE_PAIRS) % (2 * ROPE_PAIRS), column ^ 1, ADJACENT);
            let across = unrotated[4 * first + partner] * turn_of(row, ROPE_START + ROPE_PAIRS + pair);
            let cosine = turn_of(row, ROPE_START + pair);
            rotated[index] = fma(own[index], cosine, select(across, -across, column < partner));
        }
    }
    return rotated;
}
