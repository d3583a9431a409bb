// The formats of MLX and colibri. A block has a scale and perhaps an offset, and then the codes of several groups.

// The nibbles of one of a block's groups, after `skipped` words.
fn run_nibbles(block: Strip, skipped: u32, group: u32) -> Codes {
    return nibbles(block, skipped + group / 2 * 4, group);
}

fn affine(codes: Codes, units: mat2x4f) -> Group {
    return expand(codes, units[0], units[1]);
}

fn two_f32(block: Strip) -> mat2x4f {
    return mat2x4f(bitcast<vec4f>(word(block, 0)), bitcast<vec4f>(word(block, 1)));
}

fn unpack_AFFINE4_32_BF16(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 20);
    return affine(run_nibbles(block, 1, group % 2), split_bf16(word(block, 0)));
}

fn unpack_AFFINE4_32_F32(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 24);
    return affine(run_nibbles(block, 2, group % 2), two_f32(block));
}

fn unpack_AFFINE4_64_F16(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 4, 36);
    return affine(run_nibbles(block, 1, group % 4), split_f16(word(block, 0)));
}

fn unpack_AFFINE4_64_BF16(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 4, 36);
    return affine(run_nibbles(block, 1, group % 4), split_bf16(word(block, 0)));
}

fn unpack_AFFINE8_32_F32(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 40);
    return affine(bytes(block, 2 + group % 2 * 4), two_f32(block));
}

fn unpack_AFFINE8_64_F16(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 4, 68);
    return affine(bytes(block, 1 + group % 4 * 4), split_f16(word(block, 0)));
}

fn unpack_AFFINE8_64_BF16(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 4, 68);
    return affine(bytes(block, 1 + group % 4 * 4), split_bf16(word(block, 0)));
}

fn unpack_INT4_64(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 4, 36);
    return expand_around(run_nibbles(block, 1, group % 4), bitcast<vec4f>(word(block, 0)), 8);
}

fn unpack_INT4_256(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 16, 132);
    return expand_around(run_nibbles(block, 1, group % 16), bitcast<vec4f>(word(block, 0)), 8);
}

fn unpack_INT8_256(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 16, 260);
    return expand_around(bytes(block, 1 + group % 16 * 4), bitcast<vec4f>(word(block, 0)), 128);
}
