//! Floats to GGUF's weight formats.

mod fit;
mod simple;
mod superblock;

use half::f16;
use rufous_kernels::Format;

/// Why weights could not be encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// There is no quantiser for the format.
    Format(Format),
    /// A weight is not a number, or too large for the format's 16-bit floats.
    Range,
}

/// Encodes whole blocks of `values`.
pub fn quantize(format: Format, values: &[f32]) -> Result<Vec<u8>, Error> {
    let largest = if format == Format::F32 { f32::MAX } else { f16::MAX.to_f32() };
    if !values.iter().fold(true, |fine, value| fine & (value.abs() <= largest)) {
        return Err(Error::Range);
    }
    Ok(match format {
        Format::F32 => blocks(values, |[value]: &[f32; 1]| value.to_le_bytes()),
        Format::F16 => blocks(values, |[value]: &[f32; 1]| f16::from_f32(*value).to_le_bytes()),
        Format::Q5_0 => blocks(values, simple::q5_0),
        Format::Q5_1 => blocks(values, simple::q5_1),
        Format::Q8_0 => blocks(values, simple::q8_0),
        Format::MXFP4 => blocks(values, simple::mxfp4),
        Format::Q4_K => blocks(values, superblock::q4_k),
        Format::Q5_K => blocks(values, superblock::q5_k),
        Format::Q6_K => blocks(values, superblock::q6_k),
        _ => return Err(Error::Format(format)),
    })
}

fn blocks<const WEIGHTS: usize, const BYTES: usize>(
    values: &[f32],
    encode: impl Fn(&[f32; WEIGHTS]) -> [u8; BYTES],
) -> Vec<u8> {
    let (blocks, rest) = values.as_chunks();
    assert!(rest.is_empty(), "only whole blocks can be encoded");
    blocks.iter().map(encode).collect::<Vec<_>>().into_flattened()
}

/// Joins a block's fields.
fn join<const BYTES: usize>(fields: &[&[u8]]) -> [u8; BYTES] {
    let (mut block, mut start) = ([0; BYTES], 0);
    for field in fields {
        block[start..start + field.len()].copy_from_slice(field);
        start += field.len();
    }
    block
}

/// The value furthest from zero, with its sign.
fn extreme(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |best, &value| if value.abs() > f32::abs(best) { value } else { best })
}

/// Zero for a scale too small to divide by, which makes every code of its block that of zero.
fn inverse(scale: f32) -> f32 {
    if scale.is_normal() { scale.recip() } else { 0.0 }
}
