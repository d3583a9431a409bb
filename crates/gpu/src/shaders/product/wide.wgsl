// A product with many rows. A workgroup multiplies 32 strips by 64 inputs, 32 columns at a time: half its threads unpack
// weights and half fetch inputs, and then each multiplies two strips by eight inputs.

const_assert ROWS == 64;

// By column, then strip.
var<workgroup> panel: array<vec4f, 32 * 32>;
// By quad of columns, then member.
var<workgroup> inputs: array<vec4f, 8 * ROWS>;
var<workgroup> member_squares: array<f32, ROWS>;

fn share_quad(quad: u32, strip: u32, columns: mat4x4f) {
    let first = 4 * quad * 32 + strip;
    panel[first] = columns[0];
    panel[first + 32] = columns[1];
    panel[first + 64] = columns[2];
    panel[first + 96] = columns[3];
}

fn shared_weights(quad: u32, strip: u32) -> mat4x4f {
    let first = 4 * quad * 32 + strip;
    return mat4x4f(panel[first], panel[first + 32], panel[first + 64], panel[first + 96]);
}

fn shared_inputs(quad: u32, member: u32) -> mat4x4f {
    let first = quad * ROWS + member;
    return mat4x4f(inputs[first], inputs[first + 1], inputs[first + 2], inputs[first + 3]);
}

fn finish_four(job: Job, first: u32, strip: u32, sums: mat4x4f) {
    for (var index = 0u; index < 4; index++) {
        if first + index < job.count && strip < STRIPS {
            finish(job.first + first + index, strip, sums[index], member_squares[first + index]);
        }
    }
}

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let job = job_of(id.y);
    if job.count == 0 {
        return;
    }
    let unpacked_strip = min(32 * id.x + thread % 32, STRIPS - 1);
    let fetched_row = input_row(job.first + min(thread % 64, job.count - 1));
    let strip = thread % 16;
    let member = thread / 16 * 8;

    var squares = vec4f();
    var sums = array<mat4x4f, 4>();
    for (var run = 0u; run < COLUMNS / 32; run++) {
        if thread >= 64 {
            let half = thread / 32 % 2;
            let unpacked = unpack(job.weights, unpacked_strip, 2 * run + half);
            share_quad(4 * half, thread % 32, unpacked[0]);
            share_quad(4 * half + 1, thread % 32, unpacked[1]);
            share_quad(4 * half + 2, thread % 32, unpacked[2]);
            share_quad(4 * half + 3, thread % 32, unpacked[3]);
        } else {
            for (var quad = 0u; quad < 8; quad++) {
                inputs[quad * ROWS + thread] = operand(fetched_row, 8 * run + quad, &squares);
            }
        }
        workgroupBarrier();
        if member < job.count {
            for (var quad = 0u; quad < 8; quad++) {
                let left = shared_weights(quad, strip);
                let right = shared_weights(quad, strip + 16);
                let early = shared_inputs(quad, member);
                let late = shared_inputs(quad, member + 4);
                sums[0] = multiply_add_all(left, early, sums[0]);
                sums[1] = multiply_add_all(right, early, sums[1]);
                sums[2] = multiply_add_all(left, late, sums[2]);
                sums[3] = multiply_add_all(right, late, sums[3]);
            }
        }
        workgroupBarrier();
    }
    if thread < 64 {
        member_squares[thread] = total(squares);
    }
    workgroupBarrier();
    finish_four(job, member, 32 * id.x + strip, sums[0]);
    finish_four(job, member, 32 * id.x + strip + 16, sums[1]);
    finish_four(job, member + 4, 32 * id.x + strip, sums[2]);
    finish_four(job, member + 4, 32 * id.x + strip + 16, sums[3]);
}
