@group(0) @binding(0) var<storage, read_write> cache: array<vec4f>;

const SCALED = false;

fn recall(place: u32, scale: u32) -> vec4f {
    return cache[place];
}

fn store(place: u32, scale: u32, quad: vec4f, largest: f32) {
    cache[place] = quad;
}
