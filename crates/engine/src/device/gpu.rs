//! Starting on a GPU, and deciding whether to.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use rufous_gpu::{Budget, Device, Footprint, Gpu, hardware};
use rufous_model::Decoder;
use rufous_store::system::Ceiling;

use super::trial::Trial;
use super::{Started, start_cpu};
use crate::plan::Room;
use crate::{Error, Options, pressure};

/// A driver takes several hundred megabytes, and may not give them back, so a smaller budget is left to the CPU.
const LEAST_RAM_TO_TRY: u64 = 1 << 30;

const CPU: &str = "cpu";

pub(super) fn start(decoder: &Arc<Decoder>, options: &Options) -> Result<Started, Error> {
    start_on(&Device::open()?, decoder, options)
}

fn start_on(device: &Device, decoder: &Arc<Decoder>, options: &Options) -> Result<Started, Error> {
    let settings = options.settings()?;
    let room = Room::find(decoder, options, |context| Footprint::new(decoder, &settings).least_ram(device, context))?;
    let budget = Budget {
        ram: room.for_backend,
        vram: options.vram.map(|bytes| bytes as usize),
        least_context: room.least_context,
        most_context: room.most_context,
    };
    let backend = Gpu::new(device, Arc::clone(decoder), &settings, budget)?;
    Ok((room.plan(&settings, &backend, Some(device.name().into())), Box::new(backend)))
}

/// Starts on a real GPU that computes this model rightly and faster than the CPU, if there is one.
pub(super) fn start_if_faster(decoder: &Arc<Decoder>, options: &Options) -> Option<Started> {
    let hardware = hardware()?;
    let verdict = Verdict::new(&hardware, decoder, options);
    let ram = pressure::largest_budget(Ceiling::now()).min(options.ram.unwrap_or(u64::MAX));
    if ram < LEAST_RAM_TO_TRY || verdict.is(CPU) {
        return None;
    }
    let device = Device::open().ok().filter(|device| !device.is_software())?;
    start_if_proven(&device, &verdict, decoder, options).unwrap_or_else(|error| {
        tracing::warn!("{error}; using the CPU");
        None
    })
}

fn start_if_proven(
    device: &Device,
    verdict: &Verdict,
    decoder: &Arc<Decoder>,
    options: &Options,
) -> Result<Option<Started>, Error> {
    // Another driver has to prove itself again.
    let gpu = format!("{} ({})", device.name(), device.driver());
    if verdict.is(&gpu) {
        return start_on(device, decoder, options).map(Some);
    }
    // Each has the whole budget in turn. If the CPU cannot start, its own error says why.
    let Ok(on_cpu) = start_cpu(decoder, options).and_then(|(_, mut cpu)| Trial::run(decoder, &mut *cpu, None)) else {
        return Ok(None);
    };
    let (plan, mut backend) = start_on(device, decoder, options)?;
    let on_gpu = Trial::run(decoder, &mut *backend, Some(&on_cpu))?;
    let agrees = on_gpu.agrees_with(&on_cpu);
    if !agrees {
        tracing::warn!("{gpu} does not compute what the CPU does; using the CPU");
    }
    let wins = agrees && on_gpu.time < on_cpu.time;
    verdict.remember(if wins { &gpu } else { CPU });
    Ok(wins.then_some((plan, backend)))
}

/// The file that names the winner of a trial with this hardware, these shapes of weights and these options.
struct Verdict(Option<PathBuf>);

impl Verdict {
    fn new(hardware: &str, decoder: &Decoder, options: &Options) -> Self {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), hardware, options.ram, options.vram, options.threads).hash(&mut hasher);
        (options.context, options.kv_format as u8).hash(&mut hasher);
        for part in decoder.matrices.iter().chain(decoder.experts.iter().flat_map(|bank| &bank[0])) {
            (part.shape.format, part.shape.rows, part.shape.columns).hash(&mut hasher);
        }
        Self(options.home.as_ref().map(|home| home.join("device").join(format!("{:016x}", hasher.finish()))))
    }

    fn is(&self, winner: &str) -> bool {
        self.0.as_ref().is_some_and(|path| fs::read(path).is_ok_and(|text| text == winner.as_bytes()))
    }

    fn remember(&self, winner: &str) {
        let Some(path) = &self.0 else { return };
        if let Err(error) = rufous_store::replace_file(path, winner.as_bytes()) {
            tracing::warn!("cannot save {}: {error}; the next start will measure again", path.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use rufous_checkpoint::Checkpoint;

    use super::*;

    #[test]
    #[ignore = "needs an adapter"]
    fn a_trial_is_remembered_and_its_verdict_followed() {
        let checkpoint = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/llama").as_ref());
        let (decoder, home) = (Arc::new(Decoder::open(&checkpoint.unwrap()).unwrap()), tempfile::tempdir().unwrap());
        let options = Options { home: Some(home.path().into()), threads: Some(1), ..Options::default() };
        let (device, verdict) = (Device::open().unwrap(), Verdict::new("some hardware", &decoder, &options));
        let gpu = format!("{} ({})", device.name(), device.driver());

        let started = start_if_proven(&device, &verdict, &decoder, &options).unwrap();
        assert!(verdict.is(if started.is_some() { &gpu } else { CPU }));
        verdict.remember(&gpu);
        let (plan, mut backend) = start_if_proven(&device, &verdict, &decoder, &options).unwrap().unwrap();
        assert_eq!(plan.gpu.as_deref(), Some(device.name()));
        assert!(!Verdict::new("other hardware", &decoder, &options).is(&gpu));

        let on_cpu = Trial::run(&decoder, &mut *start_cpu(&decoder, &options).unwrap().1, None).unwrap();
        assert!(Trial::run(&decoder, &mut *backend, Some(&on_cpu)).unwrap().agrees_with(&on_cpu));
    }
}
