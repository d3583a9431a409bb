// Adds a row's experts to the residual stream in the router's order, whatever order they were computed in.

@group(0) @binding(0) var<storage, read> choices: array<vec2u>;
@group(0) @binding(1) var<storage, read> outputs: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> residual: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < QUADS {
        var sum = residual[id.y * QUADS + id.x];
        for (var rank = 0u; rank < PER_TOKEN; rank++) {
            let choice = id.y * PER_TOKEN + rank;
            sum = fma(outputs[choice * QUADS + id.x], vec4(bitcast<f32>(choices[choice].y)), sum);
        }
        residual[id.y * QUADS + id.x] = sum;
    }
}
