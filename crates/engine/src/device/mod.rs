//! Choosing the device, and starting its back end.

#[cfg(feature = "gpu")]
mod gpu;
#[cfg(feature = "gpu")]
mod measure;
mod reports;
#[cfg(feature = "gpu")]
mod trial;

use std::sync::Arc;

pub use reports::{Contest, GpuFit, GpuForecast, GpuLimits, KernelTime};
use rufous_kernels::PAGE_TOKENS;
use rufous_model::cpu::{Cpu, Footprint};
use rufous_model::{Backend, Decoder};

use crate::plan::Room;
use crate::{Device, Draft, Error, Options, Plan};

/// Weights take their larger forms only if they then stay in memory beside this many tokens.
const ROOMY_CONTEXT: usize = 32_768;

pub(crate) type Started = (Plan, Box<dyn Backend>);

/// Plans, and loads the dense weights. `drafted` is the same model with a drafter, which only the CPU can run.
pub(crate) fn start(
    decoder: &Arc<Decoder>,
    drafted: Option<&Arc<Decoder>>,
    options: &Options,
) -> Result<Started, Error> {
    options.check_context(decoder)?;
    if let (Some(drafted), Draft::Model(_)) = (drafted, &options.draft) {
        return match options.device {
            Device::Gpu => {
                Err(Error::InvalidOption("only the CPU can run a drafter; leave out --draft or --device gpu".into()))
            }
            Device::Auto | Device::Cpu => start_cpu(drafted, options),
        };
    }
    let on_cpu =
        || start_cpu(drafted.filter(|drafted| is_affordable(decoder, drafted, options)).unwrap_or(decoder), options);
    match options.device {
        #[cfg(feature = "gpu")]
        Device::Gpu => gpu::start(decoder, options),
        #[cfg(feature = "gpu")]
        Device::Auto => gpu::start_if_faster(decoder, options).map_or_else(on_cpu, Ok),
        #[cfg(not(feature = "gpu"))]
        Device::Gpu => Err(no_back_end()),
        _ => on_cpu(),
    }
}

/// Whether a drafter fits without sending to the disk a model that could stay in memory, or shortening a useful context.
fn is_affordable(decoder: &Decoder, drafted: &Decoder, options: &Options) -> bool {
    let Ok(settings) = options.settings() else { return false };
    let [plain, larger] = [decoder, drafted].map(|decoder| Footprint::new(decoder, &settings));
    Room::find(drafted, options, |context| larger.least_budget(context)).is_ok_and(|room| {
        larger.least_budget(room.most_context.min(ROOMY_CONTEXT)) <= room.for_backend
            && (larger.resident_budget() <= room.for_backend || plain.resident_budget() > room.for_backend)
    })
}

#[cfg(not(feature = "gpu"))]
fn no_back_end() -> Error {
    Error::InvalidOption("this build has no GPU back end".into())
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
