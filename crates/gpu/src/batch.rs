//! A batch as kernels read it, in one buffer of words: a few for each row, each row's RoPE tables, the page table, and
//! lists of rows that belong together.

use std::ops::Range;

use rufous_kernels::Position;
use rufous_model::{Batch, Rope};

/// The most rows in a *span*: consecutive rows of one sequence that attend together.
pub(crate) const SPAN_ROWS: usize = 32;

/// The most rows that enter a window's ring before they attend. The ring is longer than the window by as many.
pub(crate) const STRETCH_ROWS: usize = 256;

/// Its token, position and sure tokens, and where its state pages, token pages and RoPE tables start.
const ROW_WORDS: usize = 6;

/// A row is in three lists, and at worst has an entry of its own in each.
const LIST_WORDS: usize = 3 * 2;

/// Some rows of the batch, cut into runs. The list of those, each a first row and a count, starts at the word `first`.
#[derive(Clone, Default)]
pub(crate) struct Runs {
    pub rows: Range<usize>,
    pub first: usize,
    pub count: usize,
}

#[derive(Default)]
pub(crate) struct Description {
    pub words: Vec<u32>,
    pub sequences: Runs,
    /// The spans of the whole batch, and those of each stretch.
    pub spans: Runs,
    pub stretches: Vec<Runs>,
    /// The tokens of the longest sequence.
    pub longest: usize,
}

impl Description {
    /// The size for `rows` rows, without the page table.
    pub fn bytes(ropes: &[Rope], rows: usize) -> usize {
        rows * (ROW_WORDS + Rope::total_width(ropes) + LIST_WORDS) * size_of::<u32>()
    }

    pub fn fill(&mut self, batch: &Batch, ropes: &[Rope], state_pages: usize) {
        let (words, rows, width) = (&mut self.words, batch.rows(), Rope::total_width(ropes));
        words.clear();
        for (row, (&token, position)) in batch.tokens.iter().zip(&batch.positions).enumerate() {
            let pages = rows * (ROW_WORDS + width) + position.first_page as usize;
            words.extend([token, position.index, position.sure]);
            words.extend([pages, pages + state_pages, rows * ROW_WORDS + row * width].map(|word| word as u32));
        }
        for (position, rope) in batch.positions.iter().flat_map(|row| ropes.iter().map(move |rope| (row, rope))) {
            let start = words.len();
            words.resize(start + rope.width(), 0);
            rope.tabulate(position.index, bytemuck::cast_slice_mut(&mut words[start..]));
        }
        words.extend(&batch.page_table);

        self.sequences = list(words, &batch.positions, 0..rows, usize::MAX);
        self.spans = list(words, &batch.positions, 0..rows, SPAN_ROWS);
        let stretches = (0..rows).step_by(STRETCH_ROWS).map(|first| first..rows.min(first + STRETCH_ROWS));
        self.stretches = stretches.map(|rows| list(words, &batch.positions, rows, SPAN_ROWS)).collect();
        self.longest = batch.positions.iter().map(|position| position.index as usize + 1).fold(0, usize::max);
    }
}

/// Cuts `rows` into runs of one sequence and at most `most` rows. Later runs take longer, so they are listed first.
fn list(words: &mut Vec<u32>, positions: &[Position], rows: Range<usize>, most: usize) -> Runs {
    let (first, mut end) = (words.len(), rows.end);
    let sequences = positions[rows.clone()].chunk_by(|a, b| a.first_page == b.first_page);
    for run in sequences.rev().flat_map(|rows| rows.rchunks(most)) {
        end -= run.len();
        words.extend([end as u32, run.len() as u32]);
    }
    Runs { rows, first, count: (words.len() - first) / 2 }
}
