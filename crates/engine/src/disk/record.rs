//! One page as it is in a file, which is one or more of these. `docs/prefix-cache.md` gives the layout.

use std::ops::Range;

use rufous_kernels::PAGE_TOKENS;
use rufous_store::Region;

use crate::Error;
use crate::key::Key;

/// The header's size, and the multiple that a page is padded to, so that both can bypass the page cache.
pub(super) const HEADER_BYTES: usize = 4096;

/// Its digit is the version of the format.
pub(super) const MAGIC: &[u8; 8] = b"RUFPFX1\n";

/// Of all that follows it.
const CHECKSUM: Range<usize> = 8..12;
const INDEX: Range<usize> = 12..16;
const KEY: Range<usize> = 16..32;
/// Their number, and then each.
const TOKENS: usize = 32;

pub(super) struct Record {
    pub bytes: Region,
    page_bytes: usize,
}

impl Record {
    pub fn new(page_bytes: usize) -> Result<Self, Error> {
        Ok(Self { bytes: Region::full(HEADER_BYTES + page_bytes.next_multiple_of(HEADER_BYTES))?, page_bytes })
    }

    pub fn page_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[HEADER_BYTES..][..self.page_bytes]
    }

    /// Writes all of the header but the checksum.
    pub fn describe(&mut self, key: Key, index: usize, tokens: &[u32]) {
        let header = &mut self.bytes[..HEADER_BYTES];
        header.fill(0);
        header[..MAGIC.len()].copy_from_slice(MAGIC);
        header[INDEX].copy_from_slice(&(index as u32).to_le_bytes());
        header[KEY].copy_from_slice(&key.0.to_le_bytes());
        for (place, word) in
            header[TOKENS..].as_chunks_mut().0.iter_mut().zip([tokens.len() as u32].iter().chain(tokens))
        {
            *place = word.to_le_bytes();
        }
    }

    fn checksum(&self) -> [u8; 4] {
        crc32fast::hash(&self.bytes[CHECKSUM.end..]).to_le_bytes()
    }

    pub fn seal(&mut self) {
        let checksum = self.checksum();
        self.bytes[CHECKSUM].copy_from_slice(&checksum);
    }

    /// The page, if it is intact and the one that was asked for.
    pub fn checked_page(&mut self, key: Key, index: usize) -> Option<&[u8]> {
        let is_right = self.bytes.starts_with(MAGIC)
            && self.bytes[INDEX] == (index as u32).to_le_bytes()
            && self.bytes[KEY] == key.0.to_le_bytes()
            && self.bytes[CHECKSUM] == self.checksum();
        is_right.then(|| &*self.page_mut())
    }
}

/// The tokens that a header lists, unchecked.
pub(super) fn tokens(header: &[u8]) -> Option<Vec<u32>> {
    let mut words = header[TOKENS..].as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let count = words.next().filter(|&count| count as usize <= PAGE_TOKENS)?;
    Some(words.take(count as usize).collect())
}
