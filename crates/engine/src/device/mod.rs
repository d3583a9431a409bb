//! Choosing the device, and starting its back end.

#[cfg(feature = "gpu")]
mod gpu;
#[cfg(feature = "gpu")]
mod trial;

use std::sync::Arc;

use rufous_kernels::PAGE_TOKENS;
use rufous_model::cpu::{Cpu, Footprint};
use rufous_model::{Backend, Decoder};

use crate::plan::Room;
use crate::{Device, Error, Options, Plan};

/// Weights take their larger forms only if they then stay in memory beside this many tokens.
const ROOMY_CONTEXT: usize = 32_768;

pub(crate) type Started = (Plan, Box<dyn Backend>);

/// Plans, and loads the dense weights.
pub(crate) fn start(decoder: &Arc<Decoder>, options: &Options) -> Result<Started, Error> {
    options.check_context(decoder)?;
    match options.device {
        #[cfg(feature = "gpu")]
        Device::Gpu => gpu::start(decoder, options),
        #[cfg(feature = "gpu")]
        Device::Auto => gpu::start_if_faster(decoder, options).map_or_else(|| start_cpu(decoder, options), Ok),
        #[cfg(not(feature = "gpu"))]
        Device::Gpu => Err(Error::InvalidOption("this build has no GPU back end".into())),
        _ => start_cpu(decoder, options),
    }
}

fn start_cpu(decoder: &Arc<Decoder>, options: &Options) -> Result<Started, Error> {
    let settings = options.settings()?;
    let room = Room::find(decoder, options, |context| Footprint::new(decoder, &settings).least_budget(context))?;
    let fits_easily = |decoder: &Decoder| {
        let footprint = Footprint::new(decoder, &settings);
        footprint.resident_budget() + room.most_context.min(ROOMY_CONTEXT).div_ceil(PAGE_TOKENS) * footprint.page
            <= room.for_backend
            && footprint.least_budget(room.least_context) <= room.for_backend
    };
    let decoder = decoder.expanded().filter(fits_easily).map_or_else(|| Arc::clone(decoder), Arc::new);
    let backend = Cpu::new(decoder, &settings, room.for_backend)?;
    Ok((room.plan(&settings, &backend, None), Box::new(backend)))
}
