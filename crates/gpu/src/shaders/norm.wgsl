// Normalising values that the `THREADS` of a workgroup share.

const ADDERS = min(16u, THREADS);

var<workgroup> addends: array<vec2f, THREADS>;
var<workgroup> subtotals: array<vec2f, ADDERS>;

// Their sum, and the sum of their squares.
fn moments_of(values: vec4f) -> vec2f {
    return vec2(dot(values, vec4(1)), dot(values, values));
}

// The mean to subtract and the factor to apply, given each thread's part of the moments. All threads call it together.
fn measure(norm: Norm, moments: vec2f, thread: u32) -> vec2f {
    addends[thread] = moments;
    workgroupBarrier();
    if thread < ADDERS {
        var subtotal = vec2f();
        for (var other = thread; other < THREADS; other += ADDERS) {
            subtotal += addends[other];
        }
        subtotals[thread] = subtotal;
    }
    workgroupBarrier();
    var total = vec2f();
    for (var adder = 0u; adder < ADDERS; adder++) {
        total += subtotals[adder];
    }
    let means = total / f32(4 * norm.quads);
    let mean = select(0, means.x, norm.centered);
    return vec2(mean, inverseSqrt(max(means.y - mean * mean, 0) + norm.epsilon));
}

fn apply(norm: Norm, measured: vec2f, values: vec4f, quad: u32) -> vec4f {
    let scaled = (values - measured.x) * measured.y * vectors[norm.weights + quad];
    if norm.bias != ABSENT {
        return scaled + vectors[norm.bias + quad];
    }
    return scaled;
}
