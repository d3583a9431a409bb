//! Speeds through the whole engine, with its scheduler and sampler.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rufous_engine::{Device, Engine, Event, Options, Request, Sampling, Summary};
use rufous_gpu::limits::Limits;

use crate::subject::Subject;

/// Each figure is the median of this many runs, after one that warms up.
const RUNS: usize = 3;

const SMALL_VRAM: u64 = 8 << 30;
const SPARE_RAM: u64 = 1 << 30;

struct Bench<'a> {
    engine: Engine,
    subject: &'a Subject,
    /// No two requests are alike, so none is served from the prefix cache.
    requests: usize,
}

/// Tokens in a second, and for each token the experts that were found and those that were not.
#[derive(Clone, Copy)]
struct Decoding {
    rate: f64,
    hits: f64,
    misses: f64,
}

impl<'a> Bench<'a> {
    fn open(subject: &'a Subject, options: Options) -> Result<Self> {
        let engine = Engine::open(&subject.checkpoint, Options { context: Some(subject.context), ..options })?;
        while !engine.is_ready() {
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Self { engine, subject, requests: 0 })
    }

    fn answer(&mut self, together: usize, prompt_tokens: usize, answer_tokens: usize) -> Result<Vec<Summary>> {
        let submit = |_| {
            self.requests += 1;
            let seed = self.requests;
            let sampling = Sampling { temperature: 0.7, top_k: 40, seed: seed as u64, ..Sampling::default() };
            let (prompt, max_tokens) = (self.subject.prompt(seed, prompt_tokens), Some(answer_tokens));
            self.engine.submit(Request { prompt, max_tokens, sampling, ..Request::default() })
        };
        let generations: Vec<_> = (0..together).map(submit).collect::<Result<_, _>>()?;
        let summary = |generation| match Iterator::last(generation) {
            Some(Event::Finished(summary)) => Ok(summary),
            other => bail!("a request ended with {other:?}"),
        };
        generations.into_iter().map(summary).collect()
    }

    fn prefill(&mut self) -> Result<f64> {
        let tokens = self.subject.long_prompt;
        median(|| Ok(tokens as f64 / self.answer(1, tokens, 1)?[0].prefill_time.as_secs_f64()), |&rate| rate)
    }

    /// After a prompt of `prompt_tokens`, whose own experts are among the hits and misses.
    fn decode(&mut self, prompt_tokens: usize) -> Result<Decoding> {
        let tokens = self.subject.answer;
        let run = || {
            let summary = &self.answer(1, prompt_tokens, tokens)?[0];
            let [hits, misses] = [summary.expert_hits, summary.expert_misses].map(|count| count as f64 / tokens as f64);
            Ok(Decoding { rate: (tokens - 1) as f64 / summary.decode_time.as_secs_f64(), hits, misses })
        };
        median(run, |decoding| decoding.rate)
    }

    /// From submitting to the last token, with prompts of one token.
    fn decode_four(&mut self) -> Result<f64> {
        let tokens = self.subject.short_prompt + self.subject.answer;
        let run = || {
            let start = Instant::now();
            self.answer(4, 1, tokens)?;
            Ok((4 * tokens) as f64 / start.elapsed().as_secs_f64())
        };
        median(run, |&rate| rate)
    }
}

pub fn median<T>(mut run: impl FnMut() -> Result<T>, rate: impl Fn(&T) -> f64) -> Result<T> {
    let mut results = (0..=RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?.split_off(1);
    results.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
    Ok(results.swap_remove(RUNS / 2))
}

fn on(device: Device) -> Options {
    Options { device, home: None, ..Options::default() }
}

fn report(row: &str, rate: f64) {
    println!("{row:<44}{rate:>8.1} tok/s");
}

pub fn resident(subject: &Subject) -> Result<()> {
    let (mut bench, long) = (Bench::open(subject, on(Device::Gpu))?, subject.long_prompt);
    let decoding = bench.decode(subject.short_prompt)?;
    if decoding.hits + decoding.misses > 0.0 {
        println!("The model does not fit on this GPU, so these rows are not resident.");
    }
    report("Resident, decode", decoding.rate);
    report(&format!("Resident, decode after {long} tokens"), bench.decode(long)?.rate);
    report("Resident, four requests, total", bench.decode_four()?);
    report(&format!("Resident, {long}-token prefill"), bench.prefill()?);
    Ok(())
}

fn limits(subject: &Subject) -> Result<Limits> {
    let device = rufous_gpu::Device::open()?;
    let limits = Limits::measure(&device, subject.settings.kernels()?, subject.forecast.expert_bytes as usize)?;
    println!("{}, {} threads", device.title(), subject.settings.threads);
    println!("  memory {:.1} GB/s, uploads {:.1} GB/s", limits.bandwidth / 1e9, limits.upload / 1e9);
    println!("  a dispatch {:.1?} on the host and {:.1?} on the device", limits.encoding, limits.dispatch);
    println!("  a blocking round trip {:.1?}", limits.round_trip);
    Ok(limits)
}

pub fn streaming(subject: &Subject) -> Result<()> {
    let (limits, banks) = (limits(subject)?, &subject.decoder.experts);
    let needs = subject.forecast.gpu.as_ref().context("the forecast has no GPU")?;
    // A small model is left room for only half of its experts.
    let vram = SMALL_VRAM.min(needs.least_vram.midpoint(needs.resident_vram));
    let mut bench = Bench::open(subject, Options { vram: Some(vram), ..on(Device::Gpu) })?;
    if !bench.engine.plan().resident {
        println!("The other experts do not fit in RAM, so these rows read from the disk.");
    }
    let (Decoding { rate, hits, misses }, row) = (bench.decode(1)?, format!("--vram {}M", vram >> 20));
    report(&format!("{row}, decode"), rate);
    let sizes = banks.iter().flat_map(|bank| bank[0].map(|part| part.shape.bytes()));
    let uploaded = misses * sizes.sum::<usize>() as f64 / banks.len() as f64;
    println!("  {:.0}% hits, {:.1} MB uploaded a token", 100.0 * hits / (hits + misses), uploaded / 1e6);
    let round_trips = (banks.len() + 1) as f64 * limits.round_trip.as_secs_f64();
    report("  the limit of round trips and uploads", (round_trips + uploaded / limits.upload).recip());
    report(&format!("{row}, {}-token prefill", subject.long_prompt), bench.prefill()?);
    Ok(())
}

pub fn cpu(subject: &Subject) -> Result<()> {
    report("The CPU alone, decode", Bench::open(subject, on(Device::Cpu))?.decode(1)?.rate);
    Ok(())
}

/// What `--device auto` chooses on a first start, and whether the host then keeps to a small budget.
pub fn auto(subject: &Subject) -> Result<()> {
    // The CPU's turn in the trial, or a GPU that shares its memory, needs the dense weights in RAM.
    let (ram, start) = (subject.forecast.least_budget + SPARE_RAM, Instant::now());
    let mut bench = Bench::open(subject, Options { ram: Some(ram), ..on(Device::Auto) })?;
    let (chosen, time) = (bench.engine.plan().gpu.clone().unwrap_or("the CPU".into()), start.elapsed());
    let peak = bench.answer(1, subject.long_prompt, 8)?[0].peak_memory >> 20;
    println!("--device auto --ram {}M: {chosen} after {time:.1?}, and at most {peak}M of RAM", ram >> 20);
    Ok(())
}
