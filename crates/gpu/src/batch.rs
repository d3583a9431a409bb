//! A batch as kernels read it, in one buffer of words: each row's token, position and the place of its sequence's
//! pages; each row's RoPE table; the page table; and the spans.

use rufous_kernels::PAGE_TOKENS;
use rufous_model::{Batch, Rope};

/// The most rows in a *span*: consecutive rows of one sequence that attend together.
pub(crate) const SPAN_ROWS: usize = 32;

const ROW_WORDS: usize = 3;

#[derive(Default)]
pub(crate) struct Description {
    pub words: Vec<u32>,
    /// The word at which the spans start, each a first row and a count.
    pub first_span: usize,
    /// The pages of the longest sequence.
    pub most_pages: usize,
}

impl Description {
    /// The size for `rows` rows whose sequences list `pages` pages in all.
    pub fn bytes(rope: &Rope, rows: usize, pages: usize) -> usize {
        (rows * (ROW_WORDS + rope.width() + 2) + pages) * size_of::<u32>()
    }

    pub fn fill(&mut self, batch: &Batch, rope: &Rope) {
        let (words, page_table) = (&mut self.words, batch.rows() * (ROW_WORDS + rope.width()));
        words.clear();
        for (&token, position) in batch.tokens.iter().zip(&batch.positions) {
            words.extend([token, position.index, page_table as u32 + position.first_page]);
        }
        words.resize(page_table, 0);
        for (table, position) in words[batch.rows() * ROW_WORDS..].chunks_mut(rope.width()).zip(&batch.positions) {
            rope.tabulate(position.index, bytemuck::cast_slice_mut(table));
        }
        words.extend(&batch.page_table);
        self.first_span = words.len();

        // Later spans take longer, so they start first.
        let mut end = batch.rows();
        let sequences = batch.positions.chunk_by(|a, b| a.first_page == b.first_page);
        for span in sequences.rev().flat_map(|rows| rows.rchunks(SPAN_ROWS)) {
            end -= span.len();
            words.extend([end as u32, span.len() as u32]);
        }
        let last = batch.positions.iter().map(|position| position.index as usize).max();
        self.most_pages = last.unwrap_or(0) / PAGE_TOKENS + 1;
    }

    pub fn spans(&self) -> usize {
        (self.words.len() - self.first_span) / 2
    }
}
