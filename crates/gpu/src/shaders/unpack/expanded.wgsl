// The expansions of the grid formats. A run has each weight's rank as a nibble, then one or two `f32` scales.

fn leveled(strip: Strip, group: u32, scales: u32, levels: vec4u, zero: f32) -> Group {
    let block = block_of(strip, group / 2, 16 + 4 * scales);
    let scale = bitcast<vec4f>(word(block, 4 + group % scales));
    return expand_around(look_up(nibbles(block, 0, group), levels), scale, zero);
}

const ONE_BIT_PLUS_9 = vec4u(0x00120a02, 0, 0x00100800, 0);
const TWO_BITS_PLUS_43 = vec4u(0x00564433, 0, 0x00001223, 0);
const IQ3_XXS_PLUS_31 = vec4u(0x2d292521, 0x3e393531, 0x1115191d, 0x0005090d);
const IQ3_S_PLUS_15 = vec4u(0x16141210, 0x1e1c1a18, 0x080a0c0e, 0x00020406);

fn unpack_IQ1_S_EXPANDED(strip: Strip, group: u32) -> Group {
    return leveled(strip, group, 1, ONE_BIT_PLUS_9, 9);
}

fn unpack_IQ1_M_EXPANDED(strip: Strip, group: u32) -> Group {
    return leveled(strip, group, 2, ONE_BIT_PLUS_9, 9);
}

fn unpack_IQ2_XXS_EXPANDED(strip: Strip, group: u32) -> Group {
    return leveled(strip, group, 1, TWO_BITS_PLUS_43, 43);
}

fn unpack_IQ2_XS_EXPANDED(strip: Strip, group: u32) -> Group {
    return leveled(strip, group, 2, TWO_BITS_PLUS_43, 43);
}

fn unpack_IQ2_S_EXPANDED(strip: Strip, group: u32) -> Group {
    return leveled(strip, group, 2, TWO_BITS_PLUS_43, 43);
}

fn unpack_IQ3_XXS_EXPANDED(strip: Strip, group: u32) -> Group {
    return leveled(strip, group, 1, IQ3_XXS_PLUS_31, 31);
}

fn unpack_IQ3_S_EXPANDED(strip: Strip, group: u32) -> Group {
    return leveled(strip, group, 1, IQ3_S_PLUS_15, 15);
}
