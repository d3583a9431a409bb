// A product with few rows. A workgroup takes a few strips and shares out their columns among `SLICES` threads each, so
// that a small matrix still has enough loads under way to fill the memory bus.

const THREADS = OWN_STRIPS * SLICES;
const PAIRS = OWN_STRIPS / 2;

// The slices' sums are added in this many chains, and then the chains are.
const CHAINS = 8u;

var<workgroup> partial_sums: array<vec4f, ROWS * THREADS>;
var<workgroup> partial_squares: array<f32, ROWS * THREADS>;

struct Partial {
    sum: vec4f,
    squares: f32,
}

fn share(place: u32, partial: Partial) {
    partial_sums[place] = partial.sum;
    if NORMED {
        partial_squares[place] = partial.squares;
    }
}

fn gather(first: u32, stride: u32, count: u32) -> Partial {
    var total = Partial();
    for (var index = 0u; index < count; index++) {
        total.sum += partial_sums[first + index * stride];
        if NORMED {
            total.squares += partial_squares[first + index * stride];
        }
    }
    return total;
}

fn accumulate(before: Partial, unpacked: Group, start: u32, group: u32) -> Partial {
    var squares = before.squares;
    var sum = multiply_add(unpacked[0], operand(start, 4 * group, &squares), before.sum);
    sum = multiply_add(unpacked[1], operand(start, 4 * group + 1, &squares), sum);
    sum = multiply_add(unpacked[2], operand(start, 4 * group + 2, &squares), sum);
    sum = multiply_add(unpacked[3], operand(start, 4 * group + 3, &squares), sum);
    return Partial(sum, squares);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let job = job_of(id.y);
    if job.count == 0 {
        return;
    }
    let strip = strip_at(id.x, PAIRS, thread % OWN_STRIPS);
    let slice = thread / OWN_STRIPS;

    var partials = array<Partial, ROWS>();
    for (var step = 0u; step < (COLUMNS / 16 + SLICES - 1) / SLICES; step++) {
        let group = step * SLICES + slice;
        if COLUMNS / 16 % SLICES == 0 || group < COLUMNS / 16 {
            let unpacked = unpack(job.weights, strip, group);
            for (var member = 0u; member < ROWS; member++) {
                partials[member] = accumulate(partials[member], unpacked, input_start(job, member), group);
            }
        }
    }
    for (var member = 0u; member < ROWS; member++) {
        share(member * THREADS + thread, partials[member]);
    }
    workgroupBarrier();

    for (var chain = slice; chain < ROWS * CHAINS; chain += SLICES) {
        let first = chain / CHAINS * THREADS + chain % CHAINS * OWN_STRIPS + thread % OWN_STRIPS;
        share(first, gather(first, CHAINS * OWN_STRIPS, SLICES / CHAINS));
    }
    workgroupBarrier();
    if slice < job.count && thread % OWN_STRIPS < PAIRS {
        let first = slice * THREADS + thread % OWN_STRIPS;
        let left = gather(first, OWN_STRIPS, CHAINS);
        let right = gather(first + PAIRS, OWN_STRIPS, CHAINS);
        finish(job, slice, strip, PAIRS, mat2x4f(left.sum, right.sum), left.squares);
    }
}
