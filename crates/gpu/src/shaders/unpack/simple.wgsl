// GGUF's blocks of 32 weights.

fn unpack_Q4_0(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 18);
    return expand_around(nibbles(block, 0, group), spare_f16(block, 4), 8);
}

fn unpack_Q4_1(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 20);
    let units = split_f16(word(block, 0));
    return expand(nibbles(block, 1, group), units[0], units[1]);
}

// Four bits at `shift`, one to a byte.
fn deal_bits(words: vec4u, shift: u32) -> vec4u {
    return (field(words, shift, 4) * 0x00204081u) & vec4(0x01010101u);
}

fn five_bit_codes(block: Strip, first: u32, group: u32) -> Codes {
    let bits = word(block, first) >> vec4(group % 2 * 16);
    let fifths = Codes(deal_bits(bits, 0), deal_bits(bits, 4), deal_bits(bits, 8), deal_bits(bits, 12));
    return join(nibbles(block, first + 1, group), fifths, 4);
}

fn unpack_Q5_0(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 22);
    return expand_around(five_bit_codes(block, 0, group), spare_f16(block, 5), 16);
}

fn unpack_Q5_1(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 24);
    let units = split_f16(word(block, 0));
    return expand(five_bit_codes(block, 1, group), units[0], units[1]);
}

fn unpack_Q8_0(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 34);
    return expand_around(bytes(block, group % 2 * 4), spare_f16(block, 8), 128);
}

fn unpack_IQ4_NL(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group / 2, 18);
    return expand_around(look_up(nibbles(block, 0, group), NON_LINEAR), spare_f16(block, 4), 128);
}

fn unpack_MXFP4(strip: Strip, group: u32) -> Group {
    const DOUBLED_PLUS_12 = vec4u(0x0f0e0d0c, 0x18141210, 0x090a0b0c, 0x00040608);
    let block = block_of(strip, group / 2, 17);
    let scale = bitcast<vec4f>(spare_byte(block, 4) << vec4(23)) * 0.5;
    return expand_around(look_up(nibbles(block, 0, group), DOUBLED_PLUS_12), scale, 12);
}
