// What a product does to its inputs and results on the way, which saves dispatches.

@group(0) @binding(1) var<storage, read> input: array<vec4f>;
@group(0) @binding(2) var<storage, read> vectors: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

const NORMED = NORM.quads > 0;

// The strips may end with those of a gate and an up matrix, which give one result between them.
const PLAIN_STRIPS = STRIPS - 2 * GATE_STRIPS;

// Up to `ROWS` consecutive *members*, each a row of the input and of the output, that meet the same weights.
struct Job {
    weights: u32,
    // The head or the expert whose weights they are.
    owner: u32,
    first: u32,
    count: u32,
}

// The last member stands in for those beyond it.
fn input_start(job: Job, member: u32) -> u32 {
    return start_of(INPUT, input_row(job.first + min(member, job.count - 1)), job.owner);
}

// Four columns of an input. A norm's divisor is applied to the result instead, so `squares` collects it meanwhile.
fn operand(start: u32, quad: u32, squares: ptr<function, f32>) -> vec4f {
    let values = input[start + quad];
    if NORMED {
        let half = fma(values.y, values.y, fma(values.x, values.x, *squares));
        *squares = fma(values.w, values.w, fma(values.z, values.z, half));
        return values * vectors[NORM.weights + quad];
    }
    return values;
}

// A workgroup has `2 * pairs` strips: consecutive plain ones, or some of the gate and the same of the up matrix.
fn strip_at(workgroup: u32, pairs: u32, place: u32) -> u32 {
    let plain_workgroups = (PLAIN_STRIPS + 2 * pairs - 1) / (2 * pairs);
    if GATE_STRIPS > 0 && workgroup >= plain_workgroups {
        return PLAIN_STRIPS + place / pairs * GATE_STRIPS + (workgroup - plain_workgroups) * pairs + place % pairs;
    }
    let strip = 2 * workgroup * pairs + place;
    return select(STRIPS, strip, strip < PLAIN_STRIPS);
}

fn biased(job: Job, strip: u32, sum: vec4f) -> vec4f {
    if BIASES != ABSENT {
        return sum + vectors[BIASES + job.owner * STRIPS + OUTPUT.start + strip];
    }
    return sum;
}

fn store(job: Job, member: u32, strip: u32, result: vec4f) {
    let place = start_of(OUTPUT, output_row(job.first + member), job.owner) + strip;
    var scaled = result * SCALE;
    if CAP > 0 {
        scaled = (2 * sigmoid(2 * scaled / CAP) - 1) * CAP;
    }
    if ADDED {
        scaled += output[place];
    }
    output[place] = scaled;
}

// Takes the sums of `strip`, which is among the first `pairs` of its workgroup, and of the one `pairs` places on.
fn finish(job: Job, member: u32, strip: u32, pairs: u32, sums: mat2x4f, squares: f32) {
    let factor = select(1, inverseSqrt(squares / f32(COLUMNS) + NORM.epsilon), NORMED);
    if strip < PLAIN_STRIPS {
        store(job, member, strip, biased(job, strip, sums[0] * factor));
        if strip + pairs < PLAIN_STRIPS {
            store(job, member, strip + pairs, biased(job, strip + pairs, sums[1] * factor));
        }
    } else if strip < PLAIN_STRIPS + GATE_STRIPS {
        let gate = biased(job, strip, sums[0] * factor);
        store(job, member, strip, activate(gate, biased(job, strip + GATE_STRIPS, sums[1] * factor)));
    }
}
