// Applies a norm that a product cannot apply on the way, to the rows from `call.first` on.

@group(0) @binding(0) var<storage, read> input: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> normed: array<vec4f>;
@group(0) @binding(2) var<storage, read> vectors: array<vec4f>;

const THREADS = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = call.first + id.x;
    let start = start_of(INPUT, row, 0);
    var moments = vec2f();
    for (var quad = thread; quad < NORM.quads; quad += THREADS) {
        moments += moments_of(input[start + quad]);
    }
    let measured = measure(NORM, moments, thread);
    for (var quad = thread; quad < NORM.quads; quad += THREADS) {
        normed[row * NORM.quads + quad] = apply(NORM, measured, input[start + quad], quad);
    }
}
