//! What running a model would take, from its outline alone and by the ledger that the engine enforces.

mod speed;

use rufous_kernels::PAGE_TOKENS;
use rufous_model::Decoder;
use rufous_model::cpu::Footprint;
use serde::Serialize;
pub use speed::Speed;
use speed::Work;

use crate::plan::Room;
use crate::{Error, GpuForecast, Options};

/// Where a model's memory would go. What depends on the budget is for the smallest that works, if it does not fit.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub parameters: u64,
    pub budget: u64,
    pub fits: bool,
    /// The smallest budget that works, and the context that it is for.
    pub least_budget: u64,
    pub least_context: usize,
    /// The smallest budget that holds every expert while a short prompt is answered.
    pub resident_budget: u64,
    pub context: usize,
    pub dense_bytes: u64,
    pub expert_bytes: u64,
    /// The keys and values of a whole context, and the state.
    pub context_bytes: u64,
    /// What a sequence has whatever its length: recurrent state, and sliding windows.
    pub state_bytes: u64,
    pub kv_bytes_per_token: u64,
    /// The experts in memory at the start of a conversation, and once it has filled the context.
    pub cache_bytes: u64,
    pub cache_bytes_at_full_context: u64,
    /// The weights that generating a token reads, and the experts among them.
    pub bytes_per_token: u64,
    pub expert_bytes_per_token: u64,
    /// Unless the options or the build rule a GPU out.
    pub gpu: Option<GpuForecast>,
    #[serde(skip)]
    work: Work,
}

impl Forecast {
    /// The budget may be more than this machine has.
    pub fn new(decoder: &Decoder, options: &Options) -> Result<Self, Error> {
        options.check_context(decoder)?;
        let footprint = Footprint::new(decoder, &options.settings()?);
        let room = Room::new(decoder, options, options.ram.unwrap_or_else(|| options.budget()));
        let least = footprint.least_budget(room.least_context);
        let pool = room.for_backend.max(least);
        let context = room.context(footprint.page_capacity(pool) - footprint.state_pages);
        let cache = |tokens| {
            let spare = pool.saturating_sub(footprint.least_budget(tokens));
            (footprint.experts.least + spare).min(footprint.experts.all) as u64
        };
        let work = Work::new(decoder, options, &footprint, pool, context);
        Ok(Self {
            parameters: decoder.parameters(),
            budget: room.budget,
            fits: room.for_backend >= least,
            least_budget: room.budget_for(least),
            least_context: room.least_context,
            resident_budget: room.budget_for(footprint.resident_budget().max(least)),
            context,
            dense_bytes: footprint.dense as u64,
            expert_bytes: footprint.experts.all as u64,
            context_bytes: (footprint.pages(context) * footprint.page) as u64,
            state_bytes: (footprint.state_pages * footprint.page) as u64,
            kv_bytes_per_token: (footprint.page / PAGE_TOKENS) as u64,
            cache_bytes: cache(context.min(speed::SHORT_CONVERSATION)),
            cache_bytes_at_full_context: cache(context),
            bytes_per_token: work.weight_bytes,
            expert_bytes_per_token: work.routed_bytes,
            gpu: GpuForecast::new(decoder, options, &room)?,
            work,
        })
    }
}
