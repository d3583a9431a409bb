//! Starting on a GPU, and deciding whether to.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use rufous_gpu::{Budget, Device, Footprint, Gpu, Placement, check_support, hardware};
use rufous_model::Decoder;
use rufous_model::cpu::Settings;

use super::trial::Trial;
use super::{Contest, Started, cpu};
use crate::plan::Room;
use crate::{Error, Options, Plan};

/// A driver takes several hundred megabytes, and may not give them back, so a smaller budget is left to the CPU.
const LEAST_RAM_TO_TRY: u64 = 1 << 30;

const CPU: &str = "cpu";

pub(super) fn start(decoder: &Arc<Decoder>, options: &Options) -> Result<Started, Error> {
    start_on(&Device::open()?, decoder, options)
}

fn start_on(device: &Device, decoder: &Arc<Decoder>, options: &Options) -> Result<Started, Error> {
    load(device, decoder, options).map(|(plan, backend)| (plan, Box::new(backend) as _))
}

pub(super) fn load(device: &Device, decoder: &Arc<Decoder>, options: &Options) -> Result<(Plan, Gpu), Error> {
    let (settings, room) = find_room(device, decoder, options)?;
    let backend = Gpu::new(device, Arc::clone(decoder), &settings, budget(&room, options))?;
    Ok((room.plan(&settings, &backend, Some(device.name().into())), backend))
}

fn find_room(device: &Device, decoder: &Decoder, options: &Options) -> Result<(Settings, Room), Error> {
    let settings = options.settings()?;
    let room = Room::find(decoder, options, |context| Footprint::new(decoder, &settings).least_ram(device, context))?;
    Ok((settings, room))
}

/// Spares a trial on the CPU where the GPU could not take its turn.
fn check_fit(device: &Device, decoder: &Decoder, options: &Options) -> Result<(), Error> {
    let (settings, room) = find_room(device, decoder, options)?;
    Ok(Placement::new(Some(device), decoder, &settings, budget(&room, options)).map(drop)?)
}

pub(super) fn budget(room: &Room, options: &Options) -> Budget {
    let vram = options.vram.map(|bytes| bytes as usize);
    Budget { ram: room.for_backend, vram, least_context: room.least_context, most_context: room.most_context }
}

/// Starts on a real GPU that computes this model rightly and faster than the CPU, if there is one.
pub(super) fn start_if_faster(decoder: &Arc<Decoder>, options: &Options) -> Option<Started> {
    let hardware = hardware().filter(|_| check_support(decoder).is_ok())?;
    let verdict = Verdict::new(&hardware, decoder, options);
    if options.budget() < LEAST_RAM_TO_TRY || verdict.is(CPU) {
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
    if verdict.is(&device.title()) {
        return start_on(device, decoder, options).map(Some);
    }
    check_fit(device, decoder, options)?;
    // If the CPU cannot start, its own error says why.
    let Ok(on_cpu) = try_cpu(decoder, options) else { return Ok(None) };
    let (contest, started) = challenge(device, verdict, &on_cpu, decoder, options)?;
    if !contest.agrees {
        tracing::warn!("{} does not compute what the CPU does; using the CPU", contest.gpu);
    }
    Ok(contest.wins.then_some(started))
}

/// Holds the trial afresh, on a real GPU or on any that the options ask for.
pub(super) fn contest(decoder: &Arc<Decoder>, options: &Options) -> Result<Option<Contest>, Error> {
    let hardware = hardware().filter(|_| check_support(decoder).is_ok());
    let device = match options.device {
        crate::Device::Cpu => None,
        crate::Device::Gpu => Some(Device::open()?),
        crate::Device::Auto => hardware
            .as_ref()
            .and_then(|_| Device::open().ok())
            .filter(|it| !it.is_software() && check_fit(it, decoder, options).is_ok()),
    };
    let Some(device) = device else { return Ok(None) };
    let verdict = Verdict::new(&hardware.unwrap_or_default(), decoder, options);
    Ok(Some(challenge(&device, &verdict, &try_cpu(decoder, options)?, decoder, options)?.0))
}

// Wider batches take other kernels, so guesses would change the answer.
const _: () = assert!(crate::draft::MOST_ROWS <= rufous_gpu::MOST_NARROW_ROWS);

/// The back end is dropped before the GPU starts, so that each has the whole budget.
fn try_cpu(decoder: &Arc<Decoder>, options: &Options) -> Result<Trial, Error> {
    Trial::run(decoder, &mut *cpu::start(decoder, options)?.1, None)
}

/// Gives the GPU its turn, and remembers the winner.
fn challenge(
    device: &Device,
    verdict: &Verdict,
    on_cpu: &Trial,
    decoder: &Arc<Decoder>,
    options: &Options,
) -> Result<(Contest, Started), Error> {
    let (plan, mut backend) = start_on(device, decoder, options)?;
    let on_gpu = Trial::run(decoder, &mut *backend, Some(on_cpu))?;
    let (gpu, agrees, speed) = (device.title(), on_gpu.agrees_with(on_cpu), on_cpu.time.div_duration_f64(on_gpu.time));
    let wins = agrees && speed > 1.0 && !device.is_software();
    verdict.remember(if wins { &gpu } else { CPU });
    Ok((Contest { gpu, agrees, speed, wins }, (plan, backend)))
}

/// The file that names the winner of a trial with this hardware, these shapes of weights and these options.
struct Verdict(Option<PathBuf>);

impl Verdict {
    fn new(hardware: &str, decoder: &Decoder, options: &Options) -> Self {
        let Options { ram, vram, threads, context, kv_format, .. } = *options;
        let parts = decoder.matrices.iter().chain(decoder.experts.iter().flat_map(|bank| &bank[0]));
        let shapes: Vec<_> = parts.map(|part| (part.shape.format, part.shape.rows, part.shape.columns)).collect();
        let key = (env!("CARGO_PKG_VERSION"), hardware, ram, vram, threads, context, kv_format as u8, shapes);
        Self(options.home.as_ref().map(|home| rufous_store::path_in_home(home, "device", key)))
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
        let checkpoint = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/qwen3_5_moe").as_ref());
        let (decoder, home) = (Arc::new(Decoder::open(&checkpoint.unwrap()).unwrap()), tempfile::tempdir().unwrap());
        let options = Options { home: Some(home.path().into()), threads: Some(1), ..Options::default() };
        let (device, verdict) = (Device::open().unwrap(), Verdict::new("some hardware", &decoder, &options));
        let gpu = device.title();

        let started = start_if_proven(&device, &verdict, &decoder, &options).unwrap();
        assert!(verdict.is(if started.is_some() { &gpu } else { CPU }));
        verdict.remember(&gpu);
        let (plan, _) = start_if_proven(&device, &verdict, &decoder, &options).unwrap().unwrap();
        assert_eq!(plan.gpu.as_deref(), Some(device.name()));
        assert!(!Verdict::new("other hardware", &decoder, &options).is(&gpu));

        assert!(contest(&decoder, &Options { device: crate::Device::Gpu, ..options }).unwrap().unwrap().agrees);
    }
}
