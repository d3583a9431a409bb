//! Finding out what the [reports](super::reports) on a GPU say.

use std::sync::Arc;

use rufous_gpu::limits::Limits;
use rufous_gpu::{Device, Footprint, Gpu, Placement, check_support};
use rufous_model::{Backend, Decoder};

use super::gpu::{budget, load};
use super::trial::step;
use super::{GpuFit, GpuForecast, GpuLimits, KernelTime};
use crate::plan::Room;
use crate::{Error, Options};

/// What is copied to find a GPU's rates, if the budgets have several times as much. No GPU's cache holds it.
const COPIED_BYTES: u64 = 256 << 20;

/// Loads a driver only if the options ask for a GPU.
pub(super) fn forecast(decoder: &Decoder, options: &Options, room: &Room) -> Result<Option<GpuForecast>, Error> {
    let device = match options.device {
        crate::Device::Cpu => return Ok(None),
        crate::Device::Auto => None,
        crate::Device::Gpu => Some(Device::open()?),
    };
    let settings = options.settings()?;
    let footprint = Footprint::new(decoder, &settings);
    // A model that no GPU can run says so unasked.
    let is_placed = device.is_some() || options.vram.is_some() || check_support(decoder).is_err();
    let placement = is_placed.then(|| Placement::new(device.as_ref(), decoder, &settings, budget(room, options)));
    let refusal = placement.as_ref().and_then(|placement| placement.as_ref().err()).map(ToString::to_string);
    let fit = placement.and_then(Result::ok).map(|placement| GpuFit {
        name: device.map(|device| device.name().into()),
        vram: placement.vram as u64,
        cache_bytes: placement.expert_bytes as u64,
        rest_in_ram: placement.holds_everything,
        context: room.context(placement.pages - footprint.state_pages),
        batch_rows: placement.rows,
    });
    Ok(Some(GpuForecast {
        least_vram: footprint.least_vram(room.least_context) as u64,
        resident_vram: footprint.resident_vram(room.least_context) as u64,
        expert_bytes: footprint.all_experts as u64,
        fit,
        refusal,
    }))
}

pub(super) fn limits(options: &Options) -> Result<GpuLimits, Error> {
    let (device, memory) = (Device::open()?, options.budget().min(options.vram.unwrap_or(u64::MAX)));
    let limits = Limits::measure(&device, options.settings()?.kernels()?, COPIED_BYTES.min(memory / 8) as usize)?;
    Ok(GpuLimits {
        name: device.title(),
        memory_bytes_per_second: limits.bandwidth,
        upload_bytes_per_second: limits.upload,
        dispatch_seconds: limits.dispatch.as_secs_f64(),
        round_trip_seconds: limits.round_trip.as_secs_f64(),
    })
}

/// Times as much of `prompt` as one batch holds.
pub(super) fn time_kernels(
    decoder: &Arc<Decoder>,
    options: &Options,
    prompt: &[u32],
) -> Result<[Vec<KernelTime>; 2], Error> {
    if prompt.is_empty() || prompt.iter().any(|&token| token as usize >= decoder.vocabulary()) {
        return Err(Error::InvalidOption("the prompt to time must have tokens, all of them in the vocabulary".into()));
    }
    let (plan, mut gpu) = load(&Device::open()?, decoder, options)?;
    let prompt = &prompt[..prompt.len().min(gpu.row_capacity(0)).min(plan.context - 1)];
    let mut time = |tokens: &[u32], start| {
        let kernels = gpu.time_kernels(|gpu: &mut Gpu| step(decoder, gpu, tokens, start, |_| {}))?;
        let per_token = |kernel: rufous_gpu::KernelTime| KernelTime {
            name: kernel.name,
            dispatches: f64::from(kernel.dispatches) / tokens.len() as f64,
            seconds: kernel.time.as_secs_f64() / tokens.len() as f64,
        };
        Ok::<_, Error>(kernels.into_iter().map(per_token).collect())
    };
    // A driver may compile a kernel on its first use, so each is timed on its second.
    let mut both = || Ok::<_, Error>([time(prompt, 0)?, time(&prompt[..1], prompt.len())?]);
    both().and_then(|_| both())
}

#[cfg(test)]
mod tests {
    use rufous_checkpoint::Checkpoint;

    use super::*;
    use crate::Forecast;

    fn decoder() -> Arc<Decoder> {
        let checkpoint = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/qwen3_5_moe").as_ref());
        Arc::new(Decoder::open(&checkpoint.unwrap()).unwrap())
    }

    #[test]
    fn the_forecast_sizes_are_the_least_that_fit() {
        let decoder = decoder();
        let on =
            |vram| Forecast::new(&decoder, &Options { vram, home: None, ..Options::default() }).unwrap().gpu.unwrap();
        let GpuForecast { least_vram, resident_vram, expert_bytes, fit: None, refusal: None } = on(None) else {
            panic!("no GPU was asked for");
        };
        assert!(on(Some(least_vram - 1)).refusal.unwrap().contains("too little"));
        let cached = |vram| on(Some(vram)).fit.unwrap().cache_bytes;
        assert!(cached(least_vram) <= cached(resident_vram - 1) && cached(resident_vram - 1) < expert_bytes);
        assert_eq!(cached(resident_vram), expert_bytes);
    }

    #[test]
    fn a_model_that_only_the_cpu_can_run_is_refused_unasked() {
        let mut decoder = Decoder::clone(&decoder());
        Arc::make_mut(&mut decoder.experts[0])[1][0].shape.format = rufous_kernels::Format::Q8_0;
        let forecast = Forecast::new(&decoder, &Options { home: None, ..Options::default() }).unwrap();
        assert!(forecast.gpu.unwrap().refusal.unwrap().contains("only the CPU"));
    }

    #[test]
    #[ignore = "needs an adapter"]
    fn a_token_takes_the_dispatches_that_the_docs_count() {
        let options = Options { threads: Some(1), vram: Some(256 << 20), home: None, ..Options::default() };
        let [_, decode] = time_kernels(&decoder(), &options, &[1; 40]).unwrap();
        // Two DeltaNets, one attention, three layers of experts, and the two ends.
        assert_eq!(decode.iter().map(|kernel| kernel.dispatches).sum::<f64>(), f64::from(2 * 3 + 5 + 3 * 6 + 2));
    }
}
