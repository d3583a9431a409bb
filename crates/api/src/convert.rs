//! Converting safetensors to a quantised GGUF.

use std::ops::ControlFlow;
use std::path::Path;

use rufous_checkpoint::Checkpoint;
pub use rufous_convert::{Conversion, Error, Recipe};

/// Returns the new file's size. `progress` hears how many of how many bytes are written, and may abandon the work.
pub fn convert(
    model: impl AsRef<Path>,
    conversion: &Conversion,
    progress: impl FnMut(u64, u64) -> ControlFlow<()>,
) -> Result<u64, crate::Error> {
    Ok(conversion.run(&Checkpoint::open(model.as_ref())?, progress)?)
}
