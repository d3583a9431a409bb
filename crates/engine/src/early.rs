//! Loading weights while the caller is still building its tokenizer.

use rufous_checkpoint::Checkpoint;
use rufous_model::Error::GpuUnfit;

use crate::{Engine, Error, Options};

/// Building a tokenizer of 49,000 tokens takes about 25 MiB, and the largest have five times as many.
const RESERVED: u64 = 512 << 20;

impl Engine {
    /// Opens the model if memory is so plentiful that the budget can do without a generous guess of what the caller
    /// will still allocate. Otherwise the caller allocates first and then calls [`Engine::open`].
    pub fn open_early(checkpoint: &Checkpoint, options: &Options) -> Option<Result<Self, Error>> {
        let weights = checkpoint.files.iter().map(|file| Some(file.metadata().ok()?.len())).sum::<Option<u64>>()?;
        let plentiful = options.budget() >= (2 * weights + 8 * RESERVED).saturating_add(options.reserved);
        let options = Options { reserved: options.reserved.saturating_add(RESERVED), ..options.clone() };
        let lacks_room = |error: &_| matches!(error, Error::BudgetTooSmall { .. } | Error::Model(GpuUnfit(_)));
        plentiful.then(|| Self::open(checkpoint, options)).filter(|opened| !opened.as_ref().is_err_and(lacks_room))
    }
}
