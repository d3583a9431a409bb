// Starts each row of the residual stream from its token's row of the table, if that is among the `call.count` rows
// from `call.first` on that are bound.

@group(0) @binding(2) var<storage, read_write> residual: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let token = token_of(id.x) - call.first;
    if token >= call.count {
        return;
    }
    for (var group = thread; group < COLUMNS / 16; group += 64) {
        var four_rows = unpack(0, token / 4, group);
        for (var quad = 0u; quad < 4; quad++) {
            residual[id.x * (COLUMNS / 4) + 4 * group + quad] = transpose(four_rows[quad])[token % 4] * SCALE;
        }
    }
}
