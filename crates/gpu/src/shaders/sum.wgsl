// Adds a block's terms to the residual stream: a dense product's output, and a row's experts in the router's order,
// whatever order they were computed in. Under a norm, one workgroup takes the whole row.

@group(0) @binding(0) var<storage, read> dense: array<vec4f>;
@group(0) @binding(1) var<storage, read> projected: array<vec4f>;
@group(0) @binding(2) var<storage, read> choices: array<vec2u>;
@group(0) @binding(3) var<storage, read> outputs: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> residual: array<vec4f>;
@group(0) @binding(5) var<storage, read> vectors: array<vec4f>;

// A thread's quads, which are `THREADS` apart. Those beyond the row are zero.
alias Share = array<vec4f, OWN_QUADS>;

fn normalized(norm: Norm, share: Share, thread: u32) -> Share {
    var values = share;
    if norm.quads > 0 {
        var moments = vec2f();
        for (var own = 0u; own < OWN_QUADS; own++) {
            moments += moments_of(values[own]);
        }
        let measured = measure(norm, moments, thread);
        for (var own = 0u; own < OWN_QUADS && own * THREADS + thread < QUADS; own++) {
            values[own] = apply(norm, measured, values[own], own * THREADS + thread);
        }
    }
    return values;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = id.y;
    let first = id.x * THREADS + thread;
    var sum = Share();
    var mixed = Share();
    for (var own = 0u; own < OWN_QUADS && first + own * THREADS < QUADS; own++) {
        let quad = first + own * THREADS;
        if HAS_DENSE {
            sum[own] = dense[row * QUADS + quad];
        }
        for (var rank = 0u; rank < PER_TOKEN; rank++) {
            let choice = row * PER_TOKEN + rank;
            mixed[own] = fma(outputs[choice * QUADS + quad], vec4(bitcast<f32>(choices[choice].y)), mixed[own]);
        }
    }
    sum = normalized(DENSE_NORM, sum, thread);
    mixed = normalized(EXPERTS_NORM, mixed, thread);

    var scale = DENSE_SCALE;
    if GATED {
        scale *= sigmoid(projected[start_of(GATE, row, 0)]).x;
    }
    for (var own = 0u; own < OWN_QUADS; own++) {
        sum[own] = fma(mixed[own], vec4(EXPERTS_SCALE), sum[own] * scale);
    }
    sum = normalized(SUM_NORM, sum, thread);
    for (var own = 0u; own < OWN_QUADS && first + own * THREADS < QUADS; own++) {
        let place = row * QUADS + first + own * THREADS;
        residual[place] = (residual[place] + sum[own]) * vectors[STREAM_SCALE].x;
    }
}
