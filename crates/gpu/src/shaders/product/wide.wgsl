// A product with many rows. A workgroup multiplies 32 strips by 16 *bands* of four inputs, 32 columns at a time: a
// quarter of its threads unpack weights while half fetch inputs, and then each multiplies two strips by one band.

const_assert ROWS == 64;

// By column, then strip or band.
var<workgroup> panel: array<vec4f, 32 * 32>;
var<workgroup> inputs: array<vec4f, 32 * 17>;
// By band, then the thread that fetched them.
var<workgroup> partial_squares: array<vec4f, 128>;

// The odd stride keeps the threads that write one band in different banks.
fn input_place(quad: u32, column: u32, band: u32) -> u32 {
    return (8 * column + quad) * 17 + band;
}

fn share_weights(quad: u32, strip: u32, columns: mat4x4f) {
    for (var column = 0u; column < 4; column++) {
        panel[(4 * quad + column) * 32 + strip] = columns[column];
    }
}

// Four columns of four inputs.
fn fetch(starts: vec4u, quad: u32, squares: ptr<function, vec4f>) -> mat4x4f {
    var fetched = mat4x4f();
    for (var index = 0u; index < 4; index++) {
        var square = (*squares)[index];
        fetched[index] = operand(starts[index], quad, &square);
        (*squares)[index] = square;
    }
    return transpose(fetched);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let job = job_of(id.y);
    if job.count == 0 {
        return;
    }
    let unpacked_strip = min(strip_at(id.x, 16, thread % 32), STRIPS - 1);
    let fetched_band = thread % 128 / 8;
    var starts = vec4u();
    for (var index = 0u; index < 4; index++) {
        starts[index] = input_start(job, 4 * fetched_band + index);
    }
    let strip = thread / 2 % 16;
    let band = thread / 32 * 2 + thread % 2;

    var squares = vec4f();
    var left = mat4x4f();
    var right = mat4x4f();
    for (var run = 0u; run < COLUMNS / 32; run++) {
        if thread >= 128 {
            let fetched = fetch(starts, 8 * run + thread % 8, &squares);
            for (var column = 0u; column < 4; column++) {
                inputs[input_place(thread % 8, column, fetched_band)] = fetched[column];
            }
        }
        if thread / 64 == 1 {
            let half = thread / 32 % 2;
            let unpacked = unpack(job.weights, unpacked_strip, 2 * run + half);
            share_weights(4 * half, thread % 32, unpacked[0]);
            share_weights(4 * half + 1, thread % 32, unpacked[1]);
            share_weights(4 * half + 2, thread % 32, unpacked[2]);
            share_weights(4 * half + 3, thread % 32, unpacked[3]);
        }
        workgroupBarrier();
        if 4 * band < job.count {
            for (var quad = 0u; quad < 8; quad++) {
                for (var column = 0u; column < 4; column++) {
                    let four = inputs[input_place(quad, column, band)];
                    left = add_outer(left, panel[(4 * quad + column) * 32 + strip], four);
                    right = add_outer(right, panel[(4 * quad + column) * 32 + strip + 16], four);
                }
            }
        }
        workgroupBarrier();
    }
    if thread >= 128 {
        partial_squares[thread - 128] = squares;
    }
    workgroupBarrier();

    squares = vec4f();
    for (var quad = 0u; NORMED && quad < 8; quad++) {
        squares += partial_squares[8 * band + quad];
    }
    for (var index = 0u; index < 4; index++) {
        let member = 4 * band + index;
        if member < job.count {
            finish(job, member, strip_at(id.x, 16, strip), 16, mat2x4f(left[index], right[index]), squares[index]);
        }
    }
}
