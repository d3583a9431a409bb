// A product with few rows. A workgroup takes one tile and shares out its columns, so that a small matrix still has
// enough loads under way to fill the memory bus.

var<workgroup> partial_sums: array<vec4f, ROWS * SLICES * 4>;
var<workgroup> partial_squares: array<f32, ROWS * SLICES>;

@compute @workgroup_size(4 * SLICES)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let job = job_of(id.y);
    if job.count == 0 {
        return;
    }
    let strip = 4 * id.x + thread % 4;
    let slice = thread / 4;

    var sums = array<vec4f, ROWS>();
    var squares = array<vec4f, ROWS>();
    for (var step = 0u; step < (COLUMNS / 16 + SLICES - 1) / SLICES; step++) {
        let group = step * SLICES + slice;
        if COLUMNS / 16 % SLICES == 0 || group < COLUMNS / 16 {
            let unpacked = unpack(job.weights, strip, group);
            for (var member = 0u; member < ROWS; member++) {
                let row = input_row(job.first + min(member, job.count - 1));
                var sum = sums[member];
                var square = squares[member];
                sum = multiply_add(unpacked[0], operand(row, 4 * group, &square), sum);
                sum = multiply_add(unpacked[1], operand(row, 4 * group + 1, &square), sum);
                sum = multiply_add(unpacked[2], operand(row, 4 * group + 2, &square), sum);
                sums[member] = multiply_add(unpacked[3], operand(row, 4 * group + 3, &square), sum);
                squares[member] = square;
            }
        }
    }
    for (var member = 0u; member < ROWS; member++) {
        partial_sums[member * SLICES * 4 + thread] = sums[member];
        if NORMED && thread % 4 == 0 {
            partial_squares[member * SLICES + slice] = total(squares[member]);
        }
    }
    workgroupBarrier();

    let member = thread / 4;
    if member < job.count {
        var sum = vec4f();
        var square = 0.0;
        for (var part = 0u; part < SLICES; part++) {
            sum += partial_sums[(member * SLICES + part) * 4 + thread % 4];
            if NORMED {
                square += partial_squares[member * SLICES + part];
            }
        }
        finish(job.first + member, strip, sum, square);
    }
}
