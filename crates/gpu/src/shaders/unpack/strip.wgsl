// What unpackers share. There is one for each weight format: the twin of the CPU's, which describes the format.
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

fn split_bf16(words: vec4u) -> mat2x4f {
    return mat2x4f(bitcast<vec4f>(words << vec4(16)), bitcast<vec4f>(words & vec4(0xffff0000u)));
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

// Signed bytes, plus 128.
fn bytes(block: Strip, first: u32) -> Codes {
    let codes = codes_at(block, first, 0, 8);
    let signs = vec4(0x80808080u);
    return Codes(codes[0] ^ signs, codes[1] ^ signs, codes[2] ^ signs, codes[3] ^ signs);
}

fn join(low: Codes, high: Codes, shift: u32) -> Codes {
    let by = vec4(shift);
    return Codes(
        low[0] | (high[0] << by), low[1] | (high[1] << by), low[2] | (high[2] << by), low[3] | (high[3] << by),
    );
}

// The levels of the non-linear 4-bit formats, plus 128.
const NON_LINEAR = vec4u(0x3f2d1801, 0x766a5d4f, 0xa6998d81, 0xf1d9c5b5);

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
