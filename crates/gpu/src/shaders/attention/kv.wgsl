// How keys and values lie in a layer's pages, as quads of a head's components.
//
// One head of one page has a *slab*: its keys by quad and then token, its values by token and then quad, and, for 8-bit
// codes, each token's key scale and value scale.

const PLANE = PAGE_TOKENS * QUADS;

// Lower than any score, and finite, since shaders need not honour infinities.
const MASKED = -1e30f;

fn slab_of(page: u32, head: u32) -> u32 {
    return (page * KV_HEADS + head) * 2 * (PLANE + u32(SCALED) * PAGE_TOKENS);
}

fn key_place(slab: u32, token: u32, quad: u32) -> u32 {
    return slab + quad * PAGE_TOKENS + token;
}

fn value_place(slab: u32, token: u32, quad: u32) -> u32 {
    return slab + PLANE + token * QUADS + quad;
}

fn scale_place(slab: u32, token: u32, of_value: bool) -> u32 {
    return slab + 2 * PLANE + 2 * token + u32(of_value);
}

fn key(slab: u32, token: u32, quad: u32) -> vec4f {
    return recall(key_place(slab, token, quad), scale_place(slab, token, false));
}

fn value(slab: u32, token: u32, quad: u32) -> vec4f {
    return recall(value_place(slab, token, quad), scale_place(slab, token, true));
}
