//! Keys that all heads share: in a page, one row after another.

use super::{KeyBlock, ROOMY_STEP};
use crate::attention::{load_elements, store_f16, store_int8};
use crate::disjoint::Disjoint;
use crate::isa::{Isa, LANES, kernel, prefetch, with_isa};
use crate::row::{Vector, vectors_mut};
use crate::{Kernels, KvFormat, PAGE_TOKENS, Pieces, Whereabouts};

/// Where a layer's shared keys are. A row of 8-bit codes is followed by a scale for every 16 of them.
#[derive(Clone, Copy, Debug)]
pub struct SharedKeys {
    pub format: KvFormat,
    /// A multiple of 16.
    pub width: usize,
    /// One piece, in the page of its tokens.
    pub pieces: Pieces,
}

impl SharedKeys {
    pub fn row_bytes(format: KvFormat, width: usize) -> usize {
        width * format.element_bytes() + if format == KvFormat::Int8 { width / LANES * size_of::<f32>() } else { 0 }
    }

    fn row(self, pages: &[u32], token: usize) -> (usize, usize) {
        let bytes = Self::row_bytes(self.format, self.width);
        (self.pieces.start(&pages[token / PAGE_TOKENS..], 0) + token % PAGE_TOKENS * bytes, bytes)
    }

    fn read<I: Isa>(self, isa: I, row: &[u8], later: &[u8], key: &mut [Vector]) {
        match self.format {
            KvFormat::Int8 => convert::<I, 1>(isa, row, later, key),
            KvFormat::F16 => convert::<I, 2>(isa, row, later, key),
            KvFormat::F32 => convert::<I, 4>(isa, row, later, key),
        }
    }

    fn write(self, key: &[f32], row: &mut [u8]) {
        let (elements, scales) = row.split_at_mut(self.width * self.format.element_bytes());
        match self.format {
            KvFormat::F32 => elements.copy_from_slice(bytemuck::cast_slice(key)),
            KvFormat::F16 => store_f16(key, elements),
            KvFormat::Int8 => {
                for ((key, codes), scale) in
                    key.chunks(LANES).zip(elements.chunks_mut(LANES)).zip(scales.as_chunks_mut().0)
                {
                    *scale = store_int8(key, codes).to_ne_bytes();
                }
            }
        }
    }
}

/// One sequence's shared keys.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub layout: SharedKeys,
    pub cache: &'a [u8],
    pub pages: &'a [u32],
}

impl History<'_> {
    /// Converts the keys of `tokens` into the start of `spare`.
    pub fn gather<'a, I: Isa>(
        self,
        isa: I,
        tokens: impl ExactSizeIterator<Item = usize>,
        spare: &'a mut [Vector],
    ) -> KeyBlock<'a> {
        let (width, count) = (self.layout.width, tokens.len());
        let mut rows = [&[][..]; KeyBlock::MOST_TOKENS];
        for (row, token) in rows.iter_mut().zip(tokens) {
            let (start, bytes) = self.layout.row(self.pages, token);
            *row = &self.cache[start..][..bytes];
        }
        let keys = &mut spare[..count.next_multiple_of(ROOMY_STEP) * width / LANES];
        keys[count * width / LANES..].fill([0.0; LANES]);
        for (index, key) in keys.chunks_mut(width / LANES).take(count).enumerate() {
            self.layout.read(isa, rows[index], rows[(index + 2).min(count - 1)], key);
        }
        KeyBlock { keys: keys.as_flattened(), width, count }
    }
}

/// Converts `row`, while `later` comes from memory.
fn convert<I: Isa, const BYTES: usize>(isa: I, row: &[u8], later: &[u8], key: &mut [Vector]) {
    let (elements, scales) = row.split_at(key.len() * LANES * BYTES);
    kernel!(isa, {
        for (index, (key, elements)) in key.iter_mut().zip(elements.chunks_exact(LANES * BYTES)).enumerate() {
            prefetch(later.as_ptr().wrapping_add(index * LANES * BYTES));
            let mut values = load_elements::<I, BYTES>(isa, elements);
            if BYTES == 1 {
                values = values * f32::from_ne_bytes(scales.as_chunks().0[index]);
            }
            values.store(key);
        }
    })
}

impl Kernels {
    /// Fills each row of `keys` with the key of the token before that row's, or with zeros.
    pub fn recall_previous(&mut self, rows: Whereabouts, layout: SharedKeys, cache: &[u8], keys: &mut [f32]) {
        let set = self.set;
        self.update_rows(keys, layout.width, |row, key| match rows.token(row).checked_sub(1) {
            None => key.fill(0.0),
            Some(token) => {
                let (start, bytes) = layout.row(rows.pages(row), token);
                with_isa!(set, isa => layout.read(isa, &cache[start..][..bytes], &[], vectors_mut(key)));
            }
        });
    }

    /// Writes the start of each row of `keys` into its page of `cache`.
    pub fn remember_shared(&mut self, keys: &[f32], rows: Whereabouts, layout: SharedKeys, cache: &mut [u8]) {
        let cache = Disjoint::new(cache);
        self.for_each_row(rows.rows(), layout.width, &|row| {
            let (start, bytes) = layout.row(rows.pages(row), rows.token(row));
            // SAFETY: each row is another token.
            layout.write(&rows.row(keys, row)[..layout.width], unsafe { cache.part(start, bytes) });
        });
    }
}
