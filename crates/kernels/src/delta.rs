//! Gated DeltaNet, token by token in prefill as in decode.
//!
//! A task is one key head of one sequence, with the value heads that share it. Its piece of the sequence's state holds
//! the last inputs of the convolution, then each value head's matrix in *strips* of 16 columns.

use crate::disjoint::Disjoint;
use crate::isa::{Floats, Isa, LANES, kernel, prefetch, with_isa};
use crate::row::{Normalizer, Vector, sum_of_squares, vectors, vectors_mut};
use crate::{Kernels, Normalization, Pieces, Whereabouts};

const TAPS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeltaHeads {
    pub keys: usize,
    /// A multiple of `keys`.
    pub values: usize,
    /// Both are multiples of 16, up to `MAX_SIZE`.
    pub key_size: usize,
    pub value_size: usize,
    /// Whether value heads take the key heads in turn, rather than neighbours sharing one.
    pub cyclic: bool,
}

impl DeltaHeads {
    pub const MAX_SIZE: usize = 512;
    /// The tokens that the convolution covers.
    pub const TAPS: usize = TAPS;

    /// The size of a key head's piece of the state.
    pub fn piece_bytes(self) -> usize {
        let group = self.values / self.keys;
        let remembered = (TAPS - 1) * (2 * self.key_size + group * self.value_size);
        (remembered + group * self.key_size * self.value_size) * size_of::<f32>()
    }

    fn value_head(self, key_head: usize, member: usize) -> usize {
        if self.cyclic { member * self.keys + key_head } else { key_head * (self.values / self.keys) + member }
    }
}

/// A layer's small weights, and its projections of a batch: a row of each for every position.
#[derive(Clone, Copy)]
pub struct Delta<'a> {
    pub heads: DeltaHeads,
    pub state: Pieces,
    /// For each tap, oldest first, a weight for every channel of `qkv`.
    pub taps: &'a [f32],
    pub decay_bias: &'a [f32],
    pub decay_rates: &'a [f32],
    pub norm: Normalization<'a>,
    pub qkv: &'a [f32],
    pub gates: &'a [f32],
    pub decays: &'a [f32],
    pub strengths: &'a [f32],
}

impl Kernels {
    /// Advances each sequence's state in `cache` through its rows, and fills `output` with what they read from it.
    pub fn recur(&mut self, delta: Delta, rows: Whereabouts, cache: &mut [u8], output: &mut [f32]) {
        let (set, heads, cache, output) = (self.set, delta.heads, Disjoint::new(cache), &Disjoint::new(output));
        self.pool.run(rows.sequences().count() * heads.keys, |task, workspace| {
            let (mut lengths, key_head) = (rows.sequences().map(<[_]>::len), task % heads.keys);
            let first: usize = lengths.by_ref().take(task / heads.keys).sum();
            // SAFETY: no other task has this sequence and key head.
            let piece = unsafe { cache.part(delta.state.start(rows.pages(first), key_head), delta.state.bytes) };
            if rows.token(first) == 0 {
                piece.fill(0);
            }
            for row in first..first + lengths.next().unwrap_or(0) {
                let [qkv, gates, decays, strengths] =
                    [delta.qkv, delta.gates, delta.decays, delta.strengths].map(|values| rows.row(values, row));
                let token = Delta { qkv, gates, decays, strengths, ..delta };
                // SAFETY: likewise, and each value head has one key head.
                let found = |head: usize| unsafe {
                    vectors_mut(output.part((row * heads.values + head) * heads.value_size, heads.value_size))
                };
                let (piece, spare) = (bytemuck::cast_slice_mut(piece), &mut workspace.vectors);
                with_isa!(set, isa => token.advance(isa, key_head, piece, spare, &found));
            }
        });
    }
}

impl Delta<'_> {
    /// For a batch of one row.
    fn advance<'o, I: Isa>(
        &self,
        isa: I,
        key_head: usize,
        mut piece: &mut [Vector],
        spare: &mut [Vector],
        found: &dyn Fn(usize) -> &'o mut [Vector],
    ) {
        let DeltaHeads { keys, values, key_size, value_size, .. } = self.heads;
        let (query, spare) = spare.split_at_mut(key_size / LANES);
        let (key, spare) = spare.split_at_mut(key_size / LANES);
        let value = &mut spare[..value_size / LANES];
        self.convolve(isa, key_head * key_size, &mut piece, query);
        self.convolve(isa, (keys + key_head) * key_size, &mut piece, key);
        resize(isa, query, (key_size as f32).sqrt().recip());
        resize(isa, key, 1.0);
        for head in (0..values / keys).map(|member| self.heads.value_head(key_head, member)) {
            self.convolve(isa, 2 * keys * key_size + head * value_size, &mut piece, value);
            let decay = (self.decay_rates[head] * softplus(self.decays[head] + self.decay_bias[head])).exp();
            let strength = (1.0 + (-self.strengths[head]).exp()).recip();
            let (matrix, found) = (take(&mut piece, key_size * value_size / LANES), found(head));
            write_and_read(isa, matrix, [query.as_flattened(), key.as_flattened()], value, [decay, strength], found);
            let gates = vectors(&self.gates[head * value_size..][..value_size]);
            kernel!(isa, {
                let normalizer = Normalizer::new(isa, self.norm, found);
                for (index, (found, gates)) in found.iter_mut().zip(gates).enumerate() {
                    (normalizer.apply(isa, index, found) * Floats::load(isa, gates).silu()).store(found);
                }
            });
        }
    }

    /// Fills `output` from the channels at `first`, whose earlier inputs are taken off the front of `piece`.
    fn convolve<I: Isa>(&self, isa: I, first: usize, piece: &mut &mut [Vector], output: &mut [Vector]) {
        let (count, channels) = (output.len(), self.taps.len() / TAPS);
        let earlier = take(piece, (TAPS - 1) * count).as_chunks_mut::<{ TAPS - 1 }>().0;
        let inputs = vectors(&self.qkv[first..][..count * LANES]);
        let taps: [_; TAPS] = std::array::from_fn(|tap| vectors(&self.taps[tap * channels + first..][..count * LANES]));
        kernel!(isa, {
            for index in 0..count {
                let mut later = Floats::load(isa, &inputs[index]);
                let mut sum = later * Floats::load(isa, &taps[TAPS - 1][index]);
                for tap in (0..TAPS - 1).rev() {
                    let input = Floats::load(isa, &earlier[index][tap]);
                    sum = input.mul_add(Floats::load(isa, &taps[tap][index]), sum);
                    later.store(&mut earlier[index][tap]);
                    later = input;
                }
                sum.silu().store(&mut output[index]);
            }
        })
    }
}

fn take<'a>(vectors: &mut &'a mut [Vector], count: usize) -> &'a mut [Vector] {
    vectors.split_off_mut(..count).expect("a piece is as large as its parts")
}

fn softplus(value: f32) -> f32 {
    value.max(0.0) + (-value.abs()).exp().ln_1p()
}

/// Gives `values` the Euclidean `length`.
fn resize<I: Isa>(isa: I, values: &mut [Vector], length: f32) {
    kernel!(isa, {
        let factor = length / (sum_of_squares(isa, values, 0.0) + 1e-6).sqrt();
        for values in values {
            (Floats::load(isa, values) * factor).store(values);
        }
    })
}

/// The delta rule: decays `matrix`, moves what it holds for `key` towards `value`, and reads it with `query`.
fn write_and_read<I: Isa>(
    isa: I,
    matrix: &mut [Vector],
    [query, key]: [&[f32]; 2],
    value: &[Vector],
    [decay, strength]: [f32; 2],
    found: &mut [Vector],
) {
    // Independent sums, to hide their latency.
    const CHAINS: usize = 4;
    let (query, key) = (query.as_chunks::<CHAINS>().0, key.as_chunks::<CHAINS>().0);
    kernel!(isa, {
        for ((strip, value), found) in matrix.as_chunks_mut::<CHAINS>().0.chunks_mut(key.len()).zip(value).zip(found) {
            let mut sums = [Floats::splat(isa, 0.0); CHAINS];
            for (rows, key) in strip.iter().zip(key) {
                for row in 0..CHAINS {
                    sums[row] = Floats::load(isa, &rows[row]).scale_add(key[row], sums[row]);
                }
            }
            let held = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            let change = held.scale_add(-decay, Floats::load(isa, value)) * strength;

            let (mut sums, next_strip) = ([Floats::splat(isa, 0.0); CHAINS], size_of_val(strip));
            for ((rows, key), query) in strip.iter_mut().zip(key).zip(query) {
                for row in 0..CHAINS {
                    prefetch(rows[row].as_ptr().wrapping_byte_add(next_strip).cast());
                    let written = change.scale_add(key[row], Floats::load(isa, &rows[row]) * decay);
                    written.store(&mut rows[row]);
                    sums[row] = written.scale_add(query[row], sums[row]);
                }
            }
            ((sums[0] + sums[1]) + (sums[2] + sums[3])).store(found);
        }
    })
}
