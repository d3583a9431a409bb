// One unpacker per weight format, each the twin of the CPU's, which describes the format.
//
// A thread works on a *strip*: four rows of a tile, whose words lie side by side and load as one vector. An unpacker
// returns one *group* of a strip: 16 columns, as four matrices with a column for each.

@group(0) @binding(0) var<storage, read> weights: array<vec4u>;

alias Group = array<mat4x4f, 4>;

// A group's codes, four to a word.
alias Codes = array<vec4u, 4>;

struct Strip {
    // Where the tile, or one of its blocks, starts. Sixteen rows take as many vectors as one row has bytes.
    start: u32,
    quarter: u32,
}

fn strip_of(matrix: u32, row_bytes: u32, strip: u32) -> Strip {
    return Strip(matrix + strip / 4 * row_bytes, strip % 4);
}

fn block_of(strip: Strip, index: u32, block_bytes: u32) -> Strip {
    return Strip(strip.start + index * block_bytes, strip.quarter);
}

fn word(block: Strip, index: u32) -> vec4u {
    return weights[block.start + 4 * index + block.quarter];
}

fn field(words: vec4u, shift: u32, width: u32) -> vec4u {
    return (words >> vec4(shift)) & vec4((1u << width) - 1);
}

fn split_f16(words: vec4u) -> mat2x4f {
    return transpose(mat4x2f(
        unpack2x16float(words.x), unpack2x16float(words.y), unpack2x16float(words.z), unpack2x16float(words.w),
    ));
}

// The field that follows a block's whole `words`.
fn spare_f16(block: Strip, words: u32) -> vec4f {
    let eight = weights[block.start + 4 * words + block.quarter / 2];
    let four = select(eight.xy, eight.zw, block.quarter % 2 == 1);
    return vec4(unpack2x16float(four.x), unpack2x16float(four.y));
}

fn spare_byte(block: Strip, words: u32) -> vec4u {
    return unpack4xU8(weights[block.start + 4 * words][block.quarter]);
}

// `width` bits at `shift` in each byte of four words.
fn codes_at(block: Strip, first: u32, shift: u32, width: u32) -> Codes {
    let by = vec4(shift);
    let mask = vec4(((1u << width) - 1) * 0x01010101u);
    return Codes(
        (word(block, first) >> by) & mask,
        (word(block, first + 1) >> by) & mask,
        (word(block, first + 2) >> by) & mask,
        (word(block, first + 3) >> by) & mask,
    );
}

fn nibbles(block: Strip, first: u32, group: u32) -> Codes {
    return codes_at(block, first, group % 2 * 4, 4);
}

fn join(low: Codes, high: Codes, shift: u32) -> Codes {
    let by = vec4(shift);
    return Codes(
        low[0] | (high[0] << by), low[1] | (high[1] << by), low[2] | (high[2] << by), low[3] | (high[3] << by),
    );
}

// Replaces the nibble in each byte by that byte of `table`.
fn look_up(codes: Codes, table: vec4u) -> Codes {
    var found = Codes();
    for (var quad = 0u; quad < 4; quad++) {
        for (var shift = 0u; shift < 32; shift += 8) {
            let odd = field(codes[quad], shift + 2, 1) == vec4(1);
            let upper = field(codes[quad], shift + 3, 1) == vec4(1);
            let words = select(select(table.xxxx, table.yyyy, odd), select(table.zzzz, table.wwww, odd), upper);
            found[quad] |= field(words >> (field(codes[quad], shift, 2) * 8), 0, 8) << vec4(shift);
        }
    }
    return found;
}

// A byte read as an `f16` is its value times 2^-24, and converting that is quicker than converting an integer.
fn expand_quad(codes: vec4u, scale: vec4f, offset: vec4f) -> mat4x4f {
    let even = split_f16(codes & vec4(0x00ff00ffu));
    let odd = split_f16((codes >> vec4(8)) & vec4(0x00ff00ffu));
    let unit = scale * 0x1p24f;
    return mat4x4f(
        fma(even[0], unit, offset), fma(odd[0], unit, offset), fma(even[1], unit, offset), fma(odd[1], unit, offset),
    );
}

// The weights `scale * code + offset`.
fn expand(codes: Codes, scale: vec4f, offset: vec4f) -> Group {
    return Group(
        expand_quad(codes[0], scale, offset),
        expand_quad(codes[1], scale, offset),
        expand_quad(codes[2], scale, offset),
        expand_quad(codes[3], scale, offset),
    );
}

// The weights `scale * (code - zero)`.
fn expand_around(codes: Codes, scale: vec4f, zero: f32) -> Group {
    return expand(codes, scale, scale * -zero);
}

fn f32_quad(strip: Strip, first: u32) -> mat4x4f {
    return mat4x4f(
        bitcast<vec4f>(word(strip, first)),
        bitcast<vec4f>(word(strip, first + 1)),
        bitcast<vec4f>(word(strip, first + 2)),
        bitcast<vec4f>(word(strip, first + 3)),
    );
}

fn unpack_F32(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group, 64);
    return Group(f32_quad(block, 0), f32_quad(block, 4), f32_quad(block, 8), f32_quad(block, 12));
}

fn f16_quad(strip: Strip, first: u32) -> mat4x4f {
    let left = split_f16(word(strip, first));
    let right = split_f16(word(strip, first + 1));
    return mat4x4f(left[0], left[1], right[0], right[1]);
}

fn unpack_F16(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group, 32);
    return Group(f16_quad(block, 0), f16_quad(block, 2), f16_quad(block, 4), f16_quad(block, 6));
}

fn bf16_quad(strip: Strip, first: u32) -> mat4x4f {
    let left = word(strip, first);
    let right = word(strip, first + 1);
    return mat4x4f(
        bitcast<vec4f>(left << vec4(16)),
        bitcast<vec4f>(left & vec4(0xffff0000u)),
        bitcast<vec4f>(right << vec4(16)),
        bitcast<vec4f>(right & vec4(0xffff0000u)),
    );
}

fn unpack_BF16(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group, 32);
    return Group(bf16_quad(block, 0), bf16_quad(block, 2), bf16_quad(block, 4), bf16_quad(block, 6));
}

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
    let codes = codes_at(block, group % 2 * 4, 0, 8);
    let signs = vec4(0x80808080u);
    let unsigned = Codes(codes[0] ^ signs, codes[1] ^ signs, codes[2] ^ signs, codes[3] ^ signs);
    return expand_around(unsigned, spare_f16(block, 8), 128);
}

// The levels of the non-linear 4-bit formats, plus 128.
const NON_LINEAR = vec4u(0x3f2d1801, 0x766a5d4f, 0xa6998d81, 0xf1d9c5b5);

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
