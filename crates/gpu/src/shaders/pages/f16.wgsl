@group(0) @binding(0) var<storage, read_write> cache: array<vec2u>;

const SCALED = false;

fn recall(place: u32, scale: u32) -> vec4f {
    let pairs = cache[place];
    return vec4(unpack2x16float(pairs.x), unpack2x16float(pairs.y));
}

fn store(place: u32, scale: u32, quad: vec4f, largest: f32) {
    // An infinity would turn the zero weight of a masked token into NaN.
    let finite = clamp(quad, vec4(-65504), vec4(65504));
    cache[place] = vec2(pack2x16float(finite.xy), pack2x16float(finite.zw));
}
