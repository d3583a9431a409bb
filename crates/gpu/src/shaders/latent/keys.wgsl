// Keys that all heads share. A page has one row after another: `KEY_QUADS` quads and, for 8-bit codes, a scale for
// every four of them.

fn key_row(row: u32, token: u32) -> u32 {
    return page_of(row, token / PAGE_TOKENS) + token % PAGE_TOKENS * (KEY_QUADS + u32(SCALED) * KEY_QUADS / 4);
}

fn key(start: u32, quad: u32) -> vec4f {
    return recall(start + quad, start + KEY_QUADS + quad / 4);
}
