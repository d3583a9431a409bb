//! Where a sequence's memory lies in the pool of pages.
//!
//! A sequence lists its pages in a batch's page table: first those of its fixed-size state, then one for every
//! [`PAGE_TOKENS`] tokens.

/// Tokens in a page.
pub const PAGE_TOKENS: usize = 64;

/// Where one row of a batch stands. Rows of one sequence are adjacent and in order.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Position {
    /// The token's index in its sequence.
    pub index: u32,
    /// Where the sequence's page numbers start in the batch's page table.
    pub first_page: u32,
    /// How many of the sequence's tokens are certain. A later pass may start again from any token beyond them.
    pub sure: u32,
}

/// The positions of some rows, and the page table that they refer to.
#[derive(Clone, Copy)]
pub struct Whereabouts<'a> {
    pub positions: &'a [Position],
    pub page_table: &'a [u32],
}

impl<'a> Whereabouts<'a> {
    pub fn rows(self) -> usize {
        self.positions.len()
    }

    /// The rows of each sequence.
    pub fn sequences(self) -> impl Iterator<Item = &'a [Position]> {
        self.positions.chunk_by(|a, b| a.first_page == b.first_page)
    }

    pub(crate) fn pages(self, row: usize) -> &'a [u32] {
        &self.page_table[self.positions[row].first_page as usize..]
    }

    pub(crate) fn token(self, row: usize) -> usize {
        self.positions[row].index as usize
    }

    /// One row of `values`, which has a row for each position.
    pub(crate) fn row<T>(self, values: &[T], row: usize) -> &[T] {
        let width = values.len() / self.rows();
        &values[row * width..][..width]
    }
}

/// Pieces of memory of one size, laid one after another in a list of pages. None straddles two pages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pieces {
    pub bytes: usize,
    pub page_bytes: usize,
    /// Where the first starts, if it fits there: a place in the list, and an offset in that page.
    pub page: usize,
    pub offset: usize,
}

impl Pieces {
    /// The place in the list of a piece's page, and its offset there.
    #[inline]
    pub fn locate(self, piece: usize) -> (usize, usize) {
        if self.offset + (piece + 1) * self.bytes <= self.page_bytes {
            return (self.page, self.offset + piece * self.bytes);
        }
        let (later, per_page) = (piece - (self.page_bytes - self.offset) / self.bytes, self.page_bytes / self.bytes);
        (self.page + 1 + later / per_page, later % per_page * self.bytes)
    }

    /// A piece's offset in the pool.
    #[inline]
    pub(crate) fn start(self, pages: &[u32], piece: usize) -> usize {
        let (page, offset) = self.locate(piece);
        pages[page] as usize * self.page_bytes + offset
    }
}
