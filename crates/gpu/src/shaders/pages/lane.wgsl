// Where a sequence's memory is in the bound lane, in which a page has `PAGE_SIZE` elements.

const PAGE_TOKENS = 64u;

// The start of the page with the tokens from `index * PAGE_TOKENS` on.
fn page_of(row: u32, index: u32) -> u32 {
    return token_page(row, index) * PAGE_SIZE;
}

// The start of one of the layer's pieces of state, which have `size` elements.
fn piece_of(row: u32, index: u32, size: u32) -> u32 {
    let piece = call.piece + index;
    return state_page(row, piece / (PAGE_SIZE / size)) * PAGE_SIZE + piece % (PAGE_SIZE / size) * size;
}

fn magnitude(quad: vec4f) -> f32 {
    let sizes = abs(quad);
    return max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
}
