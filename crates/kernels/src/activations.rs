//! The inputs of matrix products.

use bytemuck::{Pod, Zeroable};

use crate::disjoint::Disjoint;
use crate::isa::{Floats, Isa, LANES};
use crate::{Format, RUN};

/// One run of floats, as two vectors.
pub(crate) type FloatRun = [[f32; LANES]; 2];

pub(crate) const PAIR_LIMIT: usize = 128;

/// One run as 8-bit codes: an input is `scale * code`.
///
/// Neither a code nor the sum of codes `2 * n` and `2 * n + 1` exceeds [`PAIR_LIMIT`] in size. AVX2 adds their products
/// in 16 bits, and with this limit it can take whole bytes as weights, and add up twice as many smaller ones.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CodeRun {
    /// Four codes a word.
    pub quads: [u32; 8],
    pub scale: f32,
    /// The sum of the inputs, which a weight offset multiplies, and the sum of each half.
    pub sum: f32,
    pub half_sums: [f32; 2],
    /// Takes back the 128 that is added to signed weights for an unsigned `dot`.
    pub unbias: i32,
}

/// The forms in which inputs are kept: floats for float weights, codes for quantised ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs {
    floats: bool,
    codes: bool,
}

impl Inputs {
    pub const ALL: Self = Self { floats: true, codes: true };

    /// What products with all of `formats` need.
    pub fn for_formats(formats: impl IntoIterator<Item = Format>) -> Self {
        formats.into_iter().fold(Self::default(), |inputs, format| Self {
            floats: inputs.floats || !format.is_quantized(),
            codes: inputs.codes || format.is_quantized(),
        })
    }

    pub fn row_bytes(self, width: usize) -> usize {
        width / RUN
            * (usize::from(self.floats) * size_of::<FloatRun>() + usize::from(self.codes) * size_of::<CodeRun>())
    }
}

/// Rows ready to be multiplied.
pub struct Activations<'a> {
    pub(crate) rows: usize,
    /// Runs in a row.
    pub(crate) runs: usize,
    floats: &'a mut [FloatRun],
    codes: &'a mut [CodeRun],
}

impl<'a> Activations<'a> {
    /// Lays the rows out at the start of `storage`, which must be aligned for `f32`.
    pub fn new(storage: &'a mut [u8], rows: usize, width: usize, inputs: Inputs) -> Self {
        assert!(width.is_multiple_of(RUN));
        let float_bytes = rows * Inputs { codes: false, ..inputs }.row_bytes(width);
        let (floats, codes) = storage[..rows * inputs.row_bytes(width)].split_at_mut(float_bytes);
        Self {
            rows,
            runs: width / RUN,
            floats: bytemuck::cast_slice_mut(floats),
            codes: bytemuck::cast_slice_mut(codes),
        }
    }

    pub(crate) fn floats(&self, row: u32) -> &[FloatRun] {
        &self.floats[row as usize * self.runs..][..self.runs]
    }

    pub(crate) fn codes(&self, row: u32) -> &[CodeRun] {
        &self.codes[row as usize * self.runs..][..self.runs]
    }

    pub(crate) fn writer(&mut self) -> Writer<'_> {
        Writer { runs: self.runs, floats: Disjoint::new(self.floats), codes: Disjoint::new(self.codes) }
    }
}

/// Lets several threads fill one `Activations`.
pub(crate) struct Writer<'a> {
    runs: usize,
    floats: Disjoint<'a, FloatRun>,
    codes: Disjoint<'a, CodeRun>,
}

impl Writer<'_> {
    /// # Safety
    /// No other thread may write the same run of the same row.
    #[inline(always)]
    pub unsafe fn write<I: Isa>(&self, row: usize, run: usize, values: [Floats<I>; 2]) {
        let index = row * self.runs + run;
        if !self.floats.is_empty() {
            // SAFETY: the caller owns this run.
            let floats = unsafe { &mut self.floats.part(index, 1)[0] };
            values[0].store(&mut floats[0]);
            values[1].store(&mut floats[1]);
        }
        if !self.codes.is_empty() {
            // SAFETY: the caller owns this run.
            quantize(values, unsafe { &mut self.codes.part(index, 1)[0] });
        }
    }
}

/// The factor that maps `largest` to the code 127, kept finite for inputs of zero or next to it.
#[inline(always)]
pub(crate) fn code_factor(largest: f32) -> f32 {
    127.0 / largest.max(1e-30)
}

#[inline(always)]
fn quantize<I: Isa>(values: [Floats<I>; 2], run: &mut CodeRun) {
    let mut sizes = values;
    for half in 0..2 {
        sizes[half] = values[half].abs().max((values[half] + values[half].swap_neighbors()).abs());
    }
    // Rounding can add one to a pair's 127.
    let largest = sizes[0].max(sizes[1]).max_lanes();
    let mut code_sums = [0.0; 2];
    for half in 0..2 {
        let codes = (values[half] * code_factor(largest)).round();
        codes.store_i8(&mut bytemuck::bytes_of_mut(&mut run.quads)[LANES * half..]);
        code_sums[half] = codes.convert().sum_lanes();
    }
    let (scale, code_sum) = (largest / 127.0, code_sums[0] + code_sums[1]);
    (run.scale, run.sum, run.half_sums) = (scale, scale * code_sum, [scale * code_sums[0], scale * code_sums[1]]);
    run.unbias = (-128.0 * code_sum) as i32;
}
