//! Gated DeltaNet, token by token in prefill as in decode.
//!
//! A task is one key head of one sequence, with the value heads that share it. It has two pieces of the sequence's state:
//! each value head's matrix, in *strips* of 16 columns, and a *journal* of the latest tokens' inputs. Only tokens that are
//! sure go into the matrices. Guesses stay in the journal, from where a later pass replays those that were right.

use std::ops::Range;

use crate::disjoint::Disjoint;
use crate::isa::{Floats, Isa, LANES, kernel, prefetch, with_isa};
use crate::row::{Normalizer, Vector, sum_of_squares, vectors, vectors_mut};
use crate::{Kernels, Normalization, Pieces, Whereabouts};

const TAPS: usize = 4;

/// Tokens that pass over a strip while it is in the first-level cache.
const BLOCK: usize = 16;

/// A block, and the tokens that its convolution looks back on.
const JOURNAL_TOKENS: usize = BLOCK + TAPS - 1;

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
    /// The most tokens of a sequence that may lie beyond those that are sure.
    pub const MOST_GUESSES: usize = BLOCK;

    /// The sizes of a key head's matrices and journal.
    pub fn piece_bytes(self) -> [usize; 2] {
        let matrices = self.group() * self.key_size * self.value_size;
        [matrices, LANES + JOURNAL_TOKENS * self.entry_len()].map(|floats| floats * size_of::<f32>())
    }

    fn group(self) -> usize {
        self.values / self.keys
    }

    /// A token's entry in a journal: query, key and each value before the convolution, then each decay and strength.
    fn entry_len(self) -> usize {
        self.first_channel(2 + self.group()) + (2 * self.group()).next_multiple_of(LANES)
    }

    /// Where an entry's part starts: 0 is the query, 1 the key, and the rest are values.
    fn first_channel(self, part: usize) -> usize {
        part.min(2) * self.key_size + part.saturating_sub(2) * self.value_size
    }

    fn value_head(self, key_head: usize, member: usize) -> usize {
        if self.cyclic { member * self.keys + key_head } else { key_head * self.group() + member }
    }

    /// Where that part of a key head's entry is in a row of `qkv`.
    fn channels(self, key_head: usize, part: usize) -> Range<usize> {
        let (first, size) = match part.checked_sub(2) {
            None => ((part * self.keys + key_head) * self.key_size, self.key_size),
            Some(member) => {
                (2 * self.keys * self.key_size + self.value_head(key_head, member) * self.value_size, self.value_size)
            }
        };
        first..first + size
    }
}

/// A layer's small weights, and its projections of a batch: a row of each for every position.
#[derive(Clone, Copy)]
pub struct Delta<'a> {
    pub heads: DeltaHeads,
    /// Matrices and journals.
    pub state: [Pieces; 2],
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
        let (set, keys, cache, output) = (self.set, delta.heads.keys, Disjoint::new(cache), &Disjoint::new(output));
        self.pool.run(rows.sequences().count() * keys, |task, workspace| {
            let (mut lengths, key_head) = (rows.sequences().map(<[_]>::len), task % keys);
            let first: usize = lengths.by_ref().take(task / keys).sum();
            let own = first..first + lengths.next().unwrap_or(0);
            let [matrices, journal] = delta.state.map(|pieces| {
                // SAFETY: no other task has this sequence and key head.
                let piece = unsafe { cache.part(pieces.start(rows.pages(first), key_head), pieces.bytes) };
                if rows.token(first) == 0 {
                    piece.fill(0);
                }
                piece
            });
            let (header, entries) = journal.split_at_mut(size_of::<Vector>());
            let (matrices, entries) = (bytemuck::cast_slice_mut(matrices), bytemuck::cast_slice_mut(entries));
            let mut head = KeyHead { delta, rows, own, key_head, matrices, entries, output };
            let committed = &mut bytemuck::cast_slice_mut(header)[0];
            with_isa!(set, isa => head.advance(isa, committed, &mut workspace.vectors));
        });
    }
}

struct KeyHead<'a> {
    delta: Delta<'a>,
    rows: Whereabouts<'a>,
    /// The sequence's rows.
    own: Range<usize>,
    key_head: usize,
    matrices: &'a mut [Vector],
    entries: &'a mut [f32],
    output: &'a Disjoint<'a, f32>,
}

impl KeyHead<'_> {
    /// `committed` counts the tokens that the matrices hold.
    fn advance<I: Isa>(&mut self, isa: I, committed: &mut u32, spare: &mut [Vector]) {
        let first = self.rows.positions[self.own.start];
        let (mut done, end, sure) = (first.index as usize, first.index as usize + self.own.len(), first.sure as usize);
        assert!(*committed as usize <= done.min(sure) && end <= sure + BLOCK);
        while done < end {
            let block = *committed as usize..end.min(*committed as usize + BLOCK);
            (done..block.end).for_each(|token| self.record(token));
            *committed = sure.min(block.end) as u32;
            self.run(isa, block.clone(), *committed as usize, done, spare);
            done = done.max(block.end);
        }
    }

    fn row_of(&self, token: usize) -> usize {
        self.own.start + token - self.rows.token(self.own.start)
    }

    /// Tokens before the first wrap round to entries that are still zero.
    fn entry(&self, token: usize, back: usize) -> Range<usize> {
        let (place, len) = ((token + JOURNAL_TOKENS - back) % JOURNAL_TOKENS, self.delta.heads.entry_len());
        place * len..(place + 1) * len
    }

    fn record(&mut self, token: usize) {
        let (delta, heads, row, entry) = (self.delta, self.delta.heads, self.row_of(token), self.entry(token, 0));
        let [qkv, decays, strengths] = [delta.qkv, delta.decays, delta.strengths].map(|all| self.rows.row(all, row));
        let (channels, rates) = self.entries[entry].split_at_mut(heads.first_channel(2 + heads.group()));
        for part in 0..2 + heads.group() {
            let source = &qkv[heads.channels(self.key_head, part)];
            channels[heads.first_channel(part)..][..source.len()].copy_from_slice(source);
        }
        for (member, rates) in rates.as_chunks_mut().0.iter_mut().take(heads.group()).enumerate() {
            let head = heads.value_head(self.key_head, member);
            let decay = (delta.decay_rates[head] * softplus(decays[head] + delta.decay_bias[head])).exp();
            *rates = [decay, (1.0 + (-strengths[head]).exp()).recip()];
        }
    }

    /// Takes the matrices through `block`, leaving them as they are after `kept` tokens. Tokens from `done` on are output.
    fn run<I: Isa>(&mut self, isa: I, block: Range<usize>, kept: usize, done: usize, spare: &mut [Vector]) {
        let heads @ DeltaHeads { key_size, value_size, .. } = self.delta.heads;
        let (queries, spare) = spare.split_at_mut(block.len() * key_size / LANES);
        let (keys, spare) = spare.split_at_mut(block.len() * key_size / LANES);
        let (values, spare) = spare.split_at_mut(block.len() * value_size / LANES);
        for (part, vectors, length) in [(0, &mut *queries, (key_size as f32).sqrt().recip()), (1, &mut *keys, 1.0)] {
            self.convolve(isa, block.clone(), part, vectors);
            vectors.chunks_mut(key_size / LANES).for_each(|vector| resize(isa, vector, length));
        }
        for member in 0..heads.group() {
            self.convolve(isa, block.clone(), 2 + member, values);
            let (mut rates, at) = ([[0.0; 2]; BLOCK], heads.first_channel(2 + heads.group()) + 2 * member);
            for (token, rates) in block.clone().zip(&mut rates) {
                rates.copy_from_slice(&self.entries[self.entry(token, 0)][at..][..2]);
            }
            let strips = self.matrices.chunks_mut(key_size).skip(member * value_size / LANES).take(value_size / LANES);
            for (column, mut strip) in strips.enumerate() {
                let (next_strip, mut copy) = (strip.as_ptr_range().end, Some(&mut spare[..key_size]));
                for (index, token) in block.clone().enumerate() {
                    if let Some(copy) = copy.take_if(|_| token == kept) {
                        copy.copy_from_slice(strip);
                        strip = copy;
                    }
                    let vectors = [&*queries, &*keys].map(|all| &all.as_flattened()[index * key_size..][..key_size]);
                    let value = &mut values[index * value_size / LANES + column];
                    write_and_read(isa, strip, next_strip, vectors, rates[index], value);
                }
            }
            for (token, found) in
                block.clone().zip(values.chunks(value_size / LANES)).filter(|&(token, _)| token >= done)
            {
                self.emit(isa, self.row_of(token), heads.value_head(self.key_head, member), found);
            }
        }
    }

    /// Fills `output` with one part of each token's entry, convolved with the entries before it.
    fn convolve<I: Isa>(&self, isa: I, tokens: Range<usize>, part: usize, output: &mut [Vector]) {
        let (heads, all_taps) = (self.delta.heads, self.delta.taps);
        let channels = heads.channels(self.key_head, part);
        let taps: [_; TAPS] =
            std::array::from_fn(|tap| vectors(&all_taps[tap * all_taps.len() / TAPS..][channels.clone()]));
        for (token, output) in tokens.zip(output.chunks_mut(channels.len() / LANES)) {
            let inputs: [_; TAPS] = std::array::from_fn(|tap| {
                vectors(&self.entries[self.entry(token, TAPS - 1 - tap)][heads.first_channel(part)..][..channels.len()])
            });
            kernel!(isa, {
                for (index, output) in output.iter_mut().enumerate() {
                    let mut sum = Floats::splat(isa, 0.0);
                    for tap in 0..TAPS {
                        sum = Floats::load(isa, &inputs[tap][index]).mul_add(Floats::load(isa, &taps[tap][index]), sum);
                    }
                    sum.silu().store(output);
                }
            })
        }
    }

    fn emit<I: Isa>(&self, isa: I, row: usize, head: usize, found: &[Vector]) {
        let DeltaHeads { values, value_size, .. } = self.delta.heads;
        let gates = vectors(&self.rows.row(self.delta.gates, row)[head * value_size..][..value_size]);
        // SAFETY: each value head has one key head, so this task alone writes here.
        let output = vectors_mut(unsafe { self.output.part((row * values + head) * value_size, value_size) });
        kernel!(isa, {
            let normalizer = Normalizer::new(isa, self.delta.norm, found);
            for (index, output) in output.iter_mut().enumerate() {
                (normalizer.apply(isa, index, &found[index]) * Floats::load(isa, &gates[index]).silu()).store(output);
            }
        });
    }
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

/// The delta rule: decays `strip`, moves what it holds for `key` towards `value`, and replaces that by what it then holds
/// for `query`. `next_strip` comes from memory meanwhile.
fn write_and_read<I: Isa>(
    isa: I,
    strip: &mut [Vector],
    next_strip: *const Vector,
    [query, key]: [&[f32]; 2],
    [decay, strength]: [f32; 2],
    value: &mut Vector,
) {
    // Independent sums, to hide their latency.
    const CHAINS: usize = 4;
    let (strip, query, key) =
        (strip.as_chunks_mut::<CHAINS>().0, query.as_chunks::<CHAINS>().0, key.as_chunks::<CHAINS>().0);
    kernel!(isa, {
        let mut sums = [Floats::splat(isa, 0.0); CHAINS];
        for (rows, key) in strip.iter().zip(key) {
            for row in 0..CHAINS {
                sums[row] = Floats::load(isa, &rows[row]).scale_add(key[row], sums[row]);
            }
        }
        let held = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        let change = held.scale_add(-decay, Floats::load(isa, value)) * strength;

        let mut sums = [Floats::splat(isa, 0.0); CHAINS];
        for (step, ((rows, key), query)) in strip.iter_mut().zip(key).zip(query).enumerate() {
            for row in 0..CHAINS {
                prefetch(next_strip.wrapping_add(step * CHAINS + row).cast());
                let written = change.scale_add(key[row], Floats::load(isa, &rows[row]) * decay);
                written.store(&mut rows[row]);
                sums[row] = written.scale_add(query[row], sums[row]);
            }
        }
        ((sums[0] + sums[1]) + (sums[2] + sums[3])).store(value);
    })
}
