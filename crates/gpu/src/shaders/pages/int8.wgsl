@group(0) @binding(0) var<storage, read_write> cache: array<u32>;

const SCALED = true;

fn recall(place: u32, scale: u32) -> vec4f {
    return unpack4x8snorm(cache[place]) * bitcast<f32>(cache[scale]);
}

fn store(place: u32, scale: u32, quad: vec4f, largest: f32) {
    cache[place] = pack4x8snorm(quad / max(largest, 1e-30));
    cache[scale] = bitcast<u32>(largest);
}
