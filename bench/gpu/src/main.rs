//! Generates a synthetic Qwen3.6-35B-A3B and measures the GPU back end on it. `bench/gpu/run` takes every step in turn.

mod passes;
mod rows;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use generator::{Model, Specification};
use rufous_checkpoint::Checkpoint;
use rufous_gpu::Device;
use rufous_gpu::limits::Limits;
use rufous_kernels::{InstructionSet, KvFormat, Tiling};
use rufous_model::Decoder;
use rufous_model::cpu::Settings;

const USAGE: &str =
    "usage: gpu-bench generate FILE [LAYERS], or gpu-bench check|profile|resident|streaming|cpu|auto FILE";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let threads = std::thread::available_parallelism()?.get();
    match *arguments.iter().map(String::as_str).collect::<Vec<_>>() {
        ["generate", path] => generate(path.as_ref(), Model::Qwen.layers()),
        ["generate", path, layers] => generate(path.as_ref(), layers.parse()?),
        [step, path] => measure(step, path.as_ref(), threads),
        _ => bail!(USAGE),
    }
}

fn generate(path: &Path, layers: usize) -> Result<()> {
    Specification { model: Model::Qwen, layers, changes: Vec::new() }.generate(path).map(drop)
}

fn measure(step: &str, path: &Path, threads: usize) -> Result<()> {
    let checkpoint = Checkpoint::open(path)?;
    let decoder = Arc::new(Decoder::open(&checkpoint)?);
    let instruction_set = InstructionSet::best();
    let tiling = Tiling::default_for(instruction_set);
    let settings = Settings { instruction_set, tiling, threads, read_depth: 8, kv_format: KvFormat::F16 };
    let gpu = || passes::start(&Device::open()?, &decoder, &settings);
    match step {
        "check" => passes::check(&mut gpu()?, &decoder, &settings),
        "profile" => passes::profile(&mut gpu()?, &decoder),
        "resident" => rows::resident(&checkpoint, &decoder),
        "streaming" => rows::streaming(&checkpoint, &decoder, &limits(&settings)?),
        "auto" => rows::auto(&checkpoint, &decoder),
        "cpu" => rows::cpu(&checkpoint, &decoder),
        _ => bail!(USAGE),
    }
}

fn limits(settings: &Settings) -> Result<Limits> {
    let device = Device::open()?;
    let limits = Limits::measure(&device, settings.kernels()?, usize::MAX)?;
    println!("{} ({}), {} threads", device.name(), device.driver(), settings.threads);
    println!("  memory {:.0} GB/s, uploads {:.1} GB/s", limits.bandwidth / 1e9, limits.upload / 1e9);
    println!("  a dispatch {:.1?} on the host and {:.1?} on the device", limits.encoding, limits.dispatch);
    println!("  a blocking round trip {:.1?}", limits.round_trip);
    Ok(limits)
}
