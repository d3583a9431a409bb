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
fn operand(row: u32, quad: u32, squares: ptr<function, f32>) -> vec4f {
    let values = input[row * (COLUMNS / 4) + quad];
    if NORMED {
        let half = fma(values.y, values.y, fma(values.x, values.x, *squares));
        *squares = fma(values.w, values.w, fma(values.z, values.z, half));
        return values * norm[quad];
    }
    return values;
}

// A workgroup has `2 * pairs` strips: consecutive ones, or some of the gate and the same of the up matrix.
fn strip_at(workgroup: u32, pairs: u32, place: u32) -> u32 {
    if GATED {
        return place / pairs * (STRIPS / 2) + workgroup * pairs + place % pairs;
    }
    return 2 * workgroup * pairs + place;
}

fn store(member: u32, strip: u32, result: vec4f) {
    const WIDTH = select(STRIPS, STRIPS / 2, GATED);
    if strip < WIDTH {
        let place = output_row(member) * WIDTH + strip;
        if ADDED {
            output[place] += result;
        } else {
            output[place] = result;
        }
    }
}

// Takes the sums of `strip`, which is among the first `pairs` of its workgroup, and of the one `pairs` places on.
fn finish(member: u32, strip: u32, pairs: u32, left: vec4f, right: vec4f, squares: f32) {
    let scale = select(SCALE, SCALE * inverseSqrt(squares / f32(COLUMNS) + EPSILON), NORMED);
    if GATED {
        let gate = left * scale;
        store(member, strip, gate / (1 + exp(min(-gate, vec4(80)))) * (right * scale));
    } else {
        store(member, strip, left * scale);
        store(member, strip + pairs, right * scale);
    }
}
