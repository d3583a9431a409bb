//! What a model takes in memory on the CPU. The plan and the back end both count with this.

use rufous_kernels::{InstructionSet, Kernels, KvFormat, PAGE_TOKENS, Tiling};
use rufous_store::{ExpertSizes, Region};

use super::scratch::Sizes;
use crate::{Decoder, Error, Layer, Paging};

/// Rows that a batch may always have, however tight the budget.
const FEWEST_ROWS: usize = 4;

/// Beyond this many rows a batch gains nothing even when each expert comes from the disk.
const MOST_ROWS: usize = 16_384;

/// In memory, a batch is long enough when the average matrix is multiplied by this many rows.
const ROWS_PER_MATRIX: usize = 128;

/// How the CPU back end runs. Only `kv_format` changes its results.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub instruction_set: InstructionSet,
    pub tiling: Tiling,
    pub threads: usize,
    /// Reads under way at once.
    pub read_depth: usize,
    pub kv_format: KvFormat,
}

impl Settings {
    /// What the threads that compute and read hold.
    pub fn thread_bytes(&self, decoder: &Decoder) -> usize {
        self.threads * Kernels::BYTES_PER_THREAD + decoder.loader_footprint(self.read_depth)
    }

    pub fn kernels(&self) -> Result<Kernels, Error> {
        let mut kernels =
            Kernels::new(self.instruction_set, self.threads).map_err(rufous_store::Error::refused("a thread"))?;
        kernels.tiling = self.tiling;
        Ok(kernels)
    }
}

/// Sizes in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Threads, read buffers, vectors and tables.
    pub(super) overhead: usize,
    pub dense: usize,
    pub experts: ExpertSizes,
    pub page: usize,
    /// The pages that a sequence needs whatever its length.
    pub state_pages: usize,
    /// The unit in which KV and scratch grow, so that each may take this much more than it holds.
    pub(super) granule: usize,
    least_scratch: usize,
    /// The rows of an efficient batch when all weights are in memory, and their scratch.
    resident_rows: usize,
    resident_scratch: usize,
}

impl Footprint {
    pub fn new(decoder: &Decoder, settings: &Settings) -> Self {
        let (experts, paging) = (ExpertSizes::of(&decoder.experts), Paging::new(decoder, settings.kv_format));
        let vectors = decoder.vector_bytes();
        let threads = settings.thread_bytes(decoder);
        let sparsity = decoder
            .layers
            .iter()
            .filter_map(Layer::experts)
            .map(|block| decoder.experts[block.bank].len() / block.router.per_token);
        let resident_rows = (ROWS_PER_MATRIX * sparsity.fold(4, usize::max)).min(MOST_ROWS);
        Self {
            overhead: threads + vectors + experts.tables,
            dense: Region::footprint(decoder.dense_bytes()),
            experts,
            page: paging.page_bytes,
            state_pages: paging.state_pages,
            granule: Region::granule(decoder.dense_bytes() + experts.all),
            least_scratch: Sizes::new(decoder, FEWEST_ROWS).total(),
            resident_rows,
            resident_scratch: Sizes::new(decoder, resident_rows).total(),
        }
    }

    /// What no budget can do without, before keys, values and scratch.
    fn fixed(&self) -> usize {
        self.overhead + self.dense + self.experts.least + 2 * self.granule
    }

    /// The pages of a sequence of `tokens` tokens.
    pub fn pages(&self, tokens: usize) -> usize {
        self.state_pages + tokens.div_ceil(PAGE_TOKENS)
    }

    /// The smallest budget in which a sequence can have `context` tokens.
    pub fn least_budget(&self, context: usize) -> usize {
        (self.fixed() + self.least_scratch).saturating_add(self.pages(context).saturating_mul(self.page))
    }

    /// The budget in which every expert stays in memory while a short prompt is answered.
    pub fn resident_budget(&self) -> usize {
        let pages = self.pages(self.resident_rows);
        self.fixed() + (self.experts.all - self.experts.least) + self.resident_scratch + pages * self.page
    }

    pub(super) fn spare_pages(&self, budget: usize) -> usize {
        (budget + self.pages(self.resident_rows) * self.page).saturating_sub(self.resident_budget()) / self.page
    }

    pub fn page_capacity(&self, budget: usize) -> usize {
        budget.saturating_sub(self.fixed() + self.least_scratch) / self.page
    }

    /// The most rows worth putting in a batch beside `pages` pages.
    pub fn row_capacity(&self, decoder: &Decoder, budget: usize, pages: usize) -> usize {
        let spare = budget.saturating_sub(self.fixed() + pages * self.page);
        if spare >= self.experts.all - self.experts.least + self.resident_scratch {
            return self.resident_rows;
        }
        // Every batch reads the experts that are not cached, so the fewer batches the better. A quarter of the memory
        // stays with the cache, for reads to run ahead of computation.
        let most = if decoder.experts.is_empty() { self.resident_rows } else { MOST_ROWS };
        let (mut fits, mut too_many) = (FEWEST_ROWS, most + 1);
        while too_many - fits > 1 {
            let rows = fits.midpoint(too_many);
            *(if Sizes::new(decoder, rows).total() <= spare / 4 * 3 { &mut fits } else { &mut too_many }) = rows;
        }
        fits
    }

    /// The most scratch that any batch can have.
    pub(super) fn scratch_capacity(decoder: &Decoder) -> usize {
        Sizes::new(decoder, MOST_ROWS).total()
    }
}
