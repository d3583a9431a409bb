// The batch under way, as `batch.rs` lays it out.

@group(0) @binding(1) var<storage, read> batch: array<u32>;

const PAGE_TOKENS = 64u;

fn token_of(row: u32) -> u32 {
    return batch[3 * row];
}

fn position_of(row: u32) -> u32 {
    return batch[3 * row + 1];
}

// One of the KV pages of the row's sequence.
fn page_of(row: u32, index: u32) -> u32 {
    return batch[batch[3 * row + 2] + index];
}

// The cosine and sine of a pair's angle, in heads of `size`.
fn turn_of(row: u32, pair: u32, size: u32) -> vec2f {
    let cosine = 3 * call.rows + row * size + pair;
    return bitcast<vec2f>(vec2(batch[cosine], batch[cosine + size / 2]));
}
