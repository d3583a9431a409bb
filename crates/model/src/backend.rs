use std::ops::Range;
use std::path::Path;

use crate::{Batch, Embedding, Error, Experts, FeedForward, Head, Mixer, Profile, Survey};

/// The working memory of one forward pass.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub rows: usize,
    /// KV pages numbered below this may be used. Those that already were keep their contents.
    pub pages: usize,
}

/// A device that holds one model's weights, its KV pages and the residual stream of the batch under way.
pub trait Backend: Send {
    /// The most KV pages that can be reserved.
    fn page_capacity(&self) -> usize;

    fn page_bytes(&self) -> usize;

    /// The pages that each sequence needs for its recurrent state and sliding windows. They are fresh at position 0 and
    /// advance in place, so a pass that fails or is abandoned leaves them worthless.
    fn state_pages(&self) -> usize;

    /// The most rows worth putting in one batch beside `pages` pages. At least one.
    fn row_capacity(&self, pages: usize) -> usize;

    /// Whether all weights fit in memory, so that no step has to wait for the disk once they are there.
    fn holds_everything(&self) -> bool;

    /// The pages that can be in use without displacing an expert.
    fn spare_pages(&self) -> usize;

    /// Makes room for the next forward pass, or gives back what it will not need.
    fn reserve(&mut self, demand: Demand) -> Result<(), Error>;

    fn copy_page(&mut self, from: u32, to: u32) -> Result<(), Error>;

    /// Both take a buffer of `page_bytes`.
    fn read_page(&mut self, page: u32, to: &mut [u8]) -> Result<(), Error>;

    fn write_page(&mut self, page: u32, from: &[u8]) -> Result<(), Error>;

    /// Starts a forward pass. The calls that follow work on this batch.
    fn embed(&mut self, block: &Embedding, batch: &Batch) -> Result<(), Error>;

    fn mix(&mut self, layer: usize, block: &Mixer, batch: &Batch) -> Result<(), Error>;

    /// `next` is the following layer's block, whose experts may be fetched early.
    fn feed_forward(&mut self, layer: usize, block: &FeedForward, next: Option<&Experts>) -> Result<(), Error>;

    /// A pass of its own, in which `states` are the residual stream and `block` is the only block.
    fn feed_forward_alone(&mut self, _layer: usize, _block: &FeedForward, _states: &mut [f32]) -> Result<(), Error> {
        Err(Error::GpuUnfit("only the CPU can run one layer by itself".into()))
    }

    /// Narrows the residual stream to `rows`, which are in order.
    fn keep(&mut self, rows: &[u32]) -> Result<(), Error>;

    /// The logits of one or more of the first `rows` of those kept, each padded to the head matrix's `padded_rows`.
    fn logits(&mut self, block: &Head, rows: Range<usize>) -> Result<&mut [f32], Error>;

    /// `None` unless its decoder has a drafter.
    fn drafting(&mut self) -> Option<&mut dyn Drafting> {
        None
    }

    /// Calls `job` once on each of the CPU threads that compute, if any do, with that thread's number.
    fn on_each_thread(&mut self, _job: &(dyn Fn(usize) + Sync)) {}

    /// Starts loading experts in the background, first those that the file at `hot_set` remembers.
    fn start_warming(&mut self, hot_set: Option<&Path>);

    /// Carries on warming for a moment, between forward passes. Returns false when it is done.
    fn warm(&mut self) -> Result<bool, Error>;

    fn save_hot_set(&self, path: &Path) -> std::io::Result<()>;

    /// Leaves `bytes` of the budget to the system, as far as evicting experts allows.
    fn yield_memory(&mut self, bytes: usize);

    /// Totals since the back end was made.
    fn profile(&self) -> Profile;

    /// Brings `survey` up to date, in the memory that it has.
    fn survey(&self, survey: &mut Survey);
}

/// A sequence that wants `count` guesses after `token`, which is at `position` and has yet to be computed. Its pages
/// have room for them.
pub struct Seed<'a> {
    pub token: u32,
    pub position: usize,
    pub state: &'a [u32],
    pub pages: &'a [u32],
    pub count: usize,
}

impl Seed<'_> {
    /// Adds `tokens` at `depth` places after the seed. The model's own pass will write all of them again.
    pub(crate) fn push(&self, batch: &mut Batch, tokens: &[u32], depth: usize, outputs: usize) {
        batch.push(tokens, self.position + depth, self.state, self.pages, outputs);
        batch.doubt(self.position);
    }
}

/// Turns the logits for the next guess of a seed, given by its number, into that guess.
pub type Choose<'a> = &'a mut dyn FnMut(usize, &mut [f32]) -> u32;

/// The part of a back end that runs a [`Drafter`](crate::Drafter).
pub trait Drafting {
    /// Takes the residual stream for one of the drafter's taps. After the last, the drafter's memory catches up.
    fn tap(&mut self, place: usize, batch: &Batch);

    /// Memory must be reserved for a row of each seed and each guess.
    fn propose(&mut self, seeds: &[Seed], choose: Choose) -> Result<(), Error>;
}
