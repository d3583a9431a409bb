// What a product does to its inputs and results on the way, which saves dispatches.

@group(0) @binding(1) var<storage, read> input: array<vec4f>;
@group(0) @binding(2) var<storage, read> norm: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

// Up to `ROWS` consecutive *members*, each a row of the input and of the output, that meet the same weights.
struct Job {
    weights: u32,
    first: u32,
    count: u32,
}

// Four columns of an input. A norm's divisor is applied to the result instead, so `squares` collects it meanwhile.
fn operand(row: u32, quad: u32, squares: ptr<function, vec4f>) -> vec4f {
    const QUADS = COLUMNS / 4;
    if GATED {
        let gate = input[2 * row * QUADS + quad];
        return gate / (1 + exp(min(-gate, vec4(80)))) * input[(2 * row + 1) * QUADS + quad];
    }
    let values = input[row * QUADS + quad];
    if NORMED {
        *squares = fma(values, values, *squares);
        return values * norm[quad];
    }
    return values;
}

fn total(parts: vec4f) -> f32 {
    return (parts.x + parts.y) + (parts.z + parts.w);
}

fn finish(member: u32, strip: u32, sum: vec4f, squares: f32) {
    let place = output_row(member) * STRIPS + strip;
    var result = sum * SCALE;
    if NORMED {
        result *= inverseSqrt(squares / f32(COLUMNS) + EPSILON);
    }
    if ADDED {
        result += output[place];
    }
    output[place] = result;
}
