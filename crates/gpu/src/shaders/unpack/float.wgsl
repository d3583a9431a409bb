// Floats of 32, 16 and 8 bits.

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
    let left = split_bf16(word(strip, first));
    let right = split_bf16(word(strip, first + 1));
    return mat4x4f(left[0], left[1], right[0], right[1]);
}

fn unpack_BF16(strip: Strip, group: u32) -> Group {
    let block = block_of(strip, group, 32);
    return Group(bf16_quad(block, 0), bf16_quad(block, 2), bf16_quad(block, 4), bf16_quad(block, 6));
}

// E4M3 bytes become `f16`s that are too small by a factor which the scale makes up for.
fn fp8_quad(block: Strip, index: u32) -> mat4x4f {
    let signs = vec4(0x80008000u);
    let others = vec4(0x3f803f80u);
    let codes = word(block, 1 + index);
    let left = split_f16(((codes << vec4(8)) & signs) | ((codes << vec4(7)) & others));
    let right = split_f16((codes & signs) | ((codes >> vec4(1)) & others));
    let scale = bitcast<vec4f>(word(block, 0));
    return mat4x4f(left[0] * scale, left[1] * scale, right[0] * scale, right[1] * scale);
}

fn fp8(strip: Strip, group: u32, groups: u32) -> Group {
    let block = block_of(strip, group / groups, 4 + 16 * groups);
    let at = group % groups * 4;
    return Group(fp8_quad(block, at), fp8_quad(block, at + 1), fp8_quad(block, at + 2), fp8_quad(block, at + 3));
}

fn unpack_FP8_32(strip: Strip, group: u32) -> Group {
    return fp8(strip, group, 2);
}

fn unpack_FP8_128(strip: Strip, group: u32) -> Group {
    return fp8(strip, group, 8);
}
