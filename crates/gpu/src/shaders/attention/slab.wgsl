// How keys and values lie in a layer's pages, as quads of a head's components.
//
// One head of one page has a *slab*: its keys by quad and then token, its values by token and then quad, and, for 8-bit
// codes, each token's key scale and value scale.

const PLANE = PAGE_TOKENS * QUADS;
const SLAB = 2 * (PLANE + u32(SCALED) * PAGE_TOKENS);

// Under a window, a head's slabs form a ring in the sequence's state.
fn slab_of(row: u32, page: u32, head: u32) -> u32 {
    if WINDOW > 0 {
        return piece_of(row, head * RING + page % RING, SLAB);
    }
    return page_of(row, page) + head * SLAB;
}

// The first token that each of `positions` sees.
fn first_seen(positions: vec4u) -> vec4u {
    return select(vec4u(), max(positions + 1, vec4(WINDOW)) - WINDOW, WINDOW > 0);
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
