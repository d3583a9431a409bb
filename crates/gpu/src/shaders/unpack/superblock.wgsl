// GGUF's superblocks of 256 weights.

// The two-bit fields of a superblock, whose 16 words start at `first`.
fn crumbs(block: Strip, first: u32, group: u32) -> Codes {
    return codes_at(block, first + group / 8 % 2 * 8 + group % 2 * 4, group / 2 % 4 * 2, 2);
}

// Its one-bit fields, in 8 words.
fn single_bits(block: Strip, first: u32, group: u32) -> Codes {
    return codes_at(block, first + group % 2 * 4, group / 2 % 8, 1);
}

fn unpack_Q2_K(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 16, 84);
    let units = split_f16(word(block, 20));
    let pair = word(block, group / 4 % 4) >> vec4(group % 4 * 8);
    return expand(crumbs(block, 4, group), units[0] * vec4f(field(pair, 0, 4)), -units[1] * vec4f(field(pair, 4, 4)));
}

fn unpack_Q3_K(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 16, 110);
    let low = field(word(block, 24 + group / 4 % 2), group % 4 * 8 + group / 8 % 2 * 4, 4);
    let high = field(word(block, 26), group % 4 * 8 + group / 4 % 4 * 2, 2);
    let scale = spare_f16(block, 27) * (vec4f(low + high * 16) - 32);
    return expand_around(join(crumbs(block, 8, group), single_bits(block, 0, group), 2), scale, 4);
}

// The scale, in word 1, or the minimum, in word 2, of one of a superblock's eight runs.
fn six_bits(block: Strip, index: u32, run: u32) -> vec4f {
    let own = word(block, index) >> vec4(run % 4 * 8);
    let split = field(word(block, 3), run % 4 * 8 + 4 * (index - 1), 4) + field(own, 6, 2) * 16;
    return vec4f(select(field(own, 0, 6), split, run >= 4));
}

fn expand_scaled_runs(block: Strip, codes: Codes, group: u32) -> Group {
    let units = split_f16(word(block, 0));
    let run = group / 2 % 8;
    return expand(codes, units[0] * six_bits(block, 1, run), -units[1] * six_bits(block, 2, run));
}

fn paired_nibbles(block: Strip, first: u32, group: u32) -> Codes {
    return nibbles(block, first + group / 4 % 4 * 8 + group % 2 * 4, group / 2);
}

fn unpack_Q4_K(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 16, 144);
    return expand_scaled_runs(block, paired_nibbles(block, 4, group), group);
}

fn unpack_Q5_K(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 16, 176);
    return expand_scaled_runs(block, join(paired_nibbles(block, 12, group), single_bits(block, 4, group), 4), group);
}

fn unpack_Q6_K(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 16, 210);
    let low = nibbles(block, group / 8 % 2 * 16 + group % 4 * 4, group / 4);
    let scale = bitcast<vec4i>(word(block, 48 + group / 4 % 4) << vec4(24 - group % 4 * 8)) >> vec4(24);
    return expand_around(join(low, crumbs(block, 32, group), 4), spare_f16(block, 52) * vec4f(scale), 32);
}

fn unpack_IQ4_XS(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 16, 136);
    let run = group / 2 % 8;
    let header = word(block, 0);
    let scale = vec4f(field(word(block, 1), 4 * run, 4) + field(header, 16 + 2 * run, 2) * 16) - 32;
    return expand_around(look_up(nibbles(block, 2 + 4 * run, group), NON_LINEAR), split_f16(header)[0] * scale, 128);
}
