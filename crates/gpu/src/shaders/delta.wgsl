// Gated DeltaNet, token by token. A workgroup takes one value head of one of the sequences that the batch lists from
// `call.first` on, and holds its matrix in registers: each thread has one quad of the columns for some of the rows.
//
// A head's state is the number of tokens in its matrix, a *journal* of the latest tokens' inputs, and the matrix. Only
// tokens that are sure are kept in the matrix, and a later pass replays the others from the journal.

@group(0) @binding(0) var<storage, read_write> state: array<vec4f>;
@group(0) @binding(2) var<storage, read> projected: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> found: array<vec4f>;
@group(0) @binding(4) var<storage, read> vectors: array<vec4f>;

const THREADS = LANES * VALUE_QUADS;
const OWN_BLOCKS = KEY_QUADS / LANES;

// A token's inputs are quads of its query, key and value, and then one with the logits of its decay and strength.
const RATES = 2 * KEY_QUADS + VALUE_QUADS;
const INPUTS = RATES + 1;
const OWN_INPUTS = (INPUTS + THREADS - 1) / THREADS;
const HEAD_QUADS = 1 + JOURNAL_TOKENS * INPUTS + 4 * KEY_QUADS * VALUE_QUADS;

var<workgroup> header: u32;
var<workgroup> mixed: array<vec4f, INPUTS>;
// Each thread's part of what the matrix holds for the query and for the key, and each lane's of their dot products.
var<workgroup> partial_answers: array<mat2x4f, THREADS>;
var<workgroup> partial_dots: array<vec4f, LANES>;

// A value head of the sequence whose first row is `row`, and which has the tokens from `first` up to `end`.
struct Task {
    head: u32,
    row: u32,
    first: u32,
    end: u32,
}

fn state_place(task: Task, quad: u32) -> u32 {
    return piece_of(task.row, task.head * HEAD_QUADS + quad, 1);
}

fn journal_place(task: Task, token: u32, input: u32) -> u32 {
    return state_place(task, 1 + token % JOURNAL_TOKENS * INPUTS + input);
}

fn matrix_place(task: Task, thread: u32, own_row: u32) -> u32 {
    return state_place(task, 1 + JOURNAL_TOKENS * INPUTS + own_row * THREADS + thread);
}

// Where an input is among the quads of all heads' queries, keys and values.
fn channel_of(head: u32, input: u32) -> u32 {
    let key_head = select(head / (HEADS / KEY_HEADS), head % KEY_HEADS, CYCLIC);
    if input < 2 * KEY_QUADS {
        return (input / KEY_QUADS * KEY_HEADS + key_head) * KEY_QUADS + input % KEY_QUADS;
    }
    return 2 * KEY_HEADS * KEY_QUADS + head * VALUE_QUADS + input - 2 * KEY_QUADS;
}

// The head's decay and strength, from their logits.
fn rates_of(head: u32, logits: vec4f) -> vec4f {
    let step = logits.x + vectors[DECAY_BIAS + head / 4][head % 4];
    // The logarithm of a number very near 1 would have no precision.
    let small = exp(-abs(step));
    let softplus = max(step, 0) + select(log(1 + small), small * (1 - small * (0.5 - small / 3)), small < 0.02);
    return vec4(exp(vectors[DECAY_RATES + head / 4][head % 4] * softplus), sigmoid(logits).y, 0, 0);
}

fn fetch(task: Task, token: u32, input: u32) -> vec4f {
    if token < task.first {
        return state[journal_place(task, token, input)];
    }
    let row = task.row + token - task.first;
    if input == RATES {
        let decay = projected[start_of(DECAYS, row, 0) + task.head / 4][task.head % 4];
        return vec4(decay, projected[start_of(STRENGTHS, row, 0) + task.head / 4][task.head % 4], 0, 0);
    }
    return projected[start_of(CHANNELS, row, 0) + channel_of(task.head, input)];
}

// The convolution of one input: a column for each tap, oldest first.
struct Filter {
    taps: mat4x4f,
    inputs: mat4x4f,
}

fn start_filter(task: Task, token: u32, input: u32) -> Filter {
    let first = CONVOLUTION + 4 * channel_of(task.head, min(input, RATES - 1));
    let taps = transpose(mat4x4f(vectors[first], vectors[first + 1], vectors[first + 2], vectors[first + 3]));
    var inputs = mat4x4f();
    for (var tap = 0u; tap < 4; tap++) {
        if token + tap >= 3 {
            inputs[tap] = fetch(task, token + tap - 3, input);
        }
    }
    return Filter(taps, inputs);
}

// Shares the filter's output for `token`, and moves on to the next, whose load then overlaps the work on this one.
fn advance_filter(task: Task, token: u32, input: u32, own: Filter) -> Filter {
    let inputs = own.inputs;
    if input == RATES {
        mixed[input] = rates_of(task.head, inputs[3]);
    } else {
        let older = fma(own.taps[1], inputs[1], own.taps[0] * inputs[0]);
        let sum = fma(own.taps[3], inputs[3], fma(own.taps[2], inputs[2], older));
        mixed[input] = sum * sigmoid(sum);
    }
    if token + JOURNAL_TOKENS >= task.end {
        state[journal_place(task, token, input)] = inputs[3];
    }
    return Filter(own.taps, mat4x4f(inputs[1], inputs[2], inputs[3], fetch(task, min(token + 1, task.end - 1), input)));
}

// Takes a thread's part of the matrix through the token in `mixed`, and returns what the query then finds.
fn recur(matrix: ptr<function, array<mat4x4f, OWN_BLOCKS>>, thread: u32) -> vec4f {
    let lane = thread / VALUE_QUADS;
    let column = thread % VALUE_QUADS;
    var answers = mat2x4f();
    var dots = vec4f();
    for (var block = 0u; block < OWN_BLOCKS; block++) {
        let query = mixed[lane * OWN_BLOCKS + block];
        let key = mixed[KEY_QUADS + lane * OWN_BLOCKS + block];
        answers[0] = multiply_add((*matrix)[block], query, answers[0]);
        answers[1] = multiply_add((*matrix)[block], key, answers[1]);
        dots += vec4(dot(query, query), dot(key, key), dot(query, key), 0);
    }
    partial_answers[thread] = answers;
    if column == 0 {
        partial_dots[lane] = dots;
    }
    workgroupBarrier();

    answers = mat2x4f();
    dots = vec4f();
    for (var other = 0u; other < LANES; other++) {
        answers += partial_answers[other * VALUE_QUADS + column];
        dots += partial_dots[other];
    }
    // The query and key are given their lengths only now, and the answer is that of the matrix before it changes plus
    // that of the change, so that one exchange between threads is enough.
    let factors = inverseSqrt(dots.xy + 1e-6);
    let decay = mixed[RATES].x;
    let change = (mixed[2 * KEY_QUADS + column] - answers[1] * (decay * factors.y)) * (mixed[RATES].y * factors.y);
    for (var block = 0u; block < OWN_BLOCKS; block++) {
        (*matrix)[block] = add_outer((*matrix)[block] * decay, change, mixed[KEY_QUADS + lane * OWN_BLOCKS + block]);
    }
    return fma(change, dots.zzzz, answers[0] * decay) * (factors.x * inverseSqrt(f32(4 * KEY_QUADS)));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = batch[call.first + 2 * id.y];
    let task = Task(id.x, row, position_of(row), position_of(row) + batch[call.first + 2 * id.y + 1]);
    let sure = min(sure_of(row), task.end);
    if thread == 0 {
        // A count stored as bits would be a subnormal, which a device may flush to zero.
        header = u32(state[state_place(task, 0)].x);
    }
    // A sequence's new pages hold anything.
    let committed = clamp(workgroupUniformLoad(&header), task.first - min(task.first, JOURNAL_TOKENS), task.first);

    var matrix = array<mat4x4f, OWN_BLOCKS>();
    for (var index = 0u; index < 4 * OWN_BLOCKS; index++) {
        matrix[index / 4][index % 4] = select(vec4f(), state[matrix_place(task, thread, index)], committed > 0);
    }
    var filters = array<Filter, OWN_INPUTS>();
    for (var own = 0u; own < OWN_INPUTS && own * THREADS + thread < INPUTS; own++) {
        filters[own] = start_filter(task, committed, own * THREADS + thread);
    }

    for (var token = committed; token < task.end; token++) {
        for (var own = 0u; own < OWN_INPUTS && own * THREADS + thread < INPUTS; own++) {
            filters[own] = advance_filter(task, token, own * THREADS + thread, filters[own]);
        }
        let own_row = row + max(token, task.first) - task.first;
        let gate = projected[start_of(GATES, own_row, task.head) + thread % VALUE_QUADS];
        workgroupBarrier();

        let answer = recur(&matrix, thread);
        let measured = measure(NORM, select(vec2f(), moments_of(answer), thread < VALUE_QUADS), thread);
        if token >= task.first && thread < VALUE_QUADS {
            let place = (own_row * HEADS + task.head) * VALUE_QUADS + thread;
            found[place] = apply(NORM, measured, answer, thread) * gate * sigmoid(gate);
        }
        if token + 1 == sure {
            for (var index = 0u; index < 4 * OWN_BLOCKS; index++) {
                state[matrix_place(task, thread, index)] = matrix[index / 4][index % 4];
            }
        }
    }
    if thread == 0 {
        state[state_place(task, 0)] = vec4(f32(sure));
    }
}
