// The batch under way, as `batch.rs` lays it out.

@group(0) @binding(1) var<storage, read> batch: array<u32>;

const ROW_WORDS = 6u;

fn token_of(row: u32) -> u32 {
    return batch[ROW_WORDS * row];
}

fn position_of(row: u32) -> u32 {
    return batch[ROW_WORDS * row + 1];
}

// How many tokens of the row's sequence are certain.
fn sure_of(row: u32) -> u32 {
    return batch[ROW_WORDS * row + 2];
}

fn state_page(row: u32, index: u32) -> u32 {
    return batch[batch[ROW_WORDS * row + 3] + index];
}

fn token_page(row: u32, index: u32) -> u32 {
    return batch[batch[ROW_WORDS * row + 4] + index];
}

// An entry of the row's RoPE tables.
fn turn_of(row: u32, index: u32) -> f32 {
    return bitcast<f32>(batch[batch[ROW_WORDS * row + 5] + index]);
}
