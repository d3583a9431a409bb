//! How fast a model would run: its work, over this machine's rates.

use std::path::Path;

use rufous_kernels::PAGE_TOKENS;
use rufous_model::cpu::Footprint;
use rufous_model::{Cost, Decoder, Layer, Paging};
use serde::Serialize;
use tempfile::NamedTempFile;

use super::Forecast;
use crate::limits::probe_file;
use crate::{Error, Limits, Options};

/// The tokens before one whose decoding is forecast.
pub(super) const SHORT_CONVERSATION: usize = 512;

/// About what a coding agent opens with.
const LONG_PROMPT: usize = 20_000;

/// The worst and the best share of the machine's limits that decoding and prefilling have been measured at.
const DECODE_SHARES: [f64; 2] = [0.5, 0.95];
const PREFILL_SHARES: [f64; 2] = [0.25, 0.6];

/// Uniform routing misses as often as an expert is not cached. Granite's misses fit that share to this power.
const SKEW: f64 = 2.4;

/// Each range is from its lower to its higher figure.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Speed {
    pub tokens_per_second: [f64; 2],
    pub disk_bytes_per_token: [f64; 2],
    /// A long prompt, or as much of it as the context holds, and the wait for its answer's first token.
    pub prompt_tokens: usize,
    pub prompt_seconds: [f64; 2],
    pub threads: usize,
    pub memory_bytes_per_second: f64,
    /// Measured only if experts would be read from it.
    pub disk_bytes_per_second: Option<f64>,
}

#[derive(Clone, Debug)]
pub(super) struct Work {
    pub weight_bytes: u64,
    pub routed_bytes: u64,
    token: Cost,
    prompt_tokens: usize,
    prompt: Cost,
    /// From the disk, over all of the prompt's batches.
    prompt_reads: f64,
}

impl Work {
    /// For a back end that has `pool` bytes.
    pub fn new(decoder: &Decoder, options: &Options, footprint: &Footprint, pool: usize, context: usize) -> Self {
        let paging = Paging::new(decoder, options.kv_format);
        let recalling = |position| (0..decoder.layers.len()).map(move |layer| (layer, position));
        let recall = |(layer, position)| paging.mixing_cost(decoder, layer, position);

        let (layers, mut token) = (decoder.layer_cost(), decoder.layer_cost());
        token.add_product(decoder.shape(decoder.head.output.matrix), 1);
        let weight_bytes = token.bytes;
        for cost in recalling(context.min(SHORT_CONVERSATION)).map(recall) {
            token.bytes += cost.bytes;
            token.f32_multiply_adds += cost.f32_multiply_adds;
        }

        let prompt_tokens = LONG_PROMPT.min(context);
        // The middle token of each page stands for the others.
        let samples = (PAGE_TOKENS / 2..prompt_tokens).step_by(PAGE_TOKENS).flat_map(recalling);
        let mixing = samples.map(|sample| recall(sample).f32_multiply_adds).sum::<u64>() * PAGE_TOKENS as u64;
        let prompt = Cost {
            int8_multiply_adds: layers.int8_multiply_adds * prompt_tokens as u64,
            f32_multiply_adds: layers.f32_multiply_adds * prompt_tokens as u64 + mixing,
            ..Cost::default()
        };

        let routed = decoder.layers.iter().filter_map(Layer::experts);
        let routed = routed.flat_map(|block| decoder.experts[block.bank][..block.router.per_token].as_flattened());
        let routed_bytes = routed.map(|part| part.shape.bytes() as u64).sum();
        let rows = footprint.row_capacity(decoder, pool, footprint.pages(prompt_tokens));
        let (all, spare) = (footprint.experts.all, pool.saturating_sub(footprint.least_budget(prompt_tokens)));
        // A batch reads each expert that it needs once. When they do not all fit, its rows take most of the cache's room.
        let uncached = if footprint.experts.least + spare >= all { 0 } else { all - spare / 4 };
        let needed = 1.0 - (1.0 - routed_bytes as f64 / all.max(1) as f64).powf(rows.min(prompt_tokens) as f64);
        let prompt_reads = prompt_tokens.div_ceil(rows) as f64 * needed * uncached as f64;
        Self { weight_bytes, routed_bytes, token, prompt_tokens, prompt, prompt_reads }
    }
}

impl Forecast {
    /// Measures this machine, which takes about three seconds more if experts would be read from the disk. That is the
    /// disk of the model's `file`, or without one, of the options' home.
    pub fn measure_speed(&self, file: Option<&Path>, options: &Options) -> Result<Speed, Error> {
        let streams = self.cache_bytes < self.expert_bytes || self.work.prompt_reads > 0.0;
        let probe = (streams && file.is_none()).then(|| probe_file(options)).transpose()?;
        let file = file.or(probe.as_ref().map(NamedTempFile::path)).filter(|_| streams);
        Ok(self.speed(&Limits::with_disk(file, &Options { ram: None, ..options.clone() })?))
    }

    fn speed(&self, limits: &Limits) -> Speed {
        let (work, disk) = (&self.work, limits.disk_bytes_per_second);
        // At best the processor and the disk work at the same time; at worst they take turns.
        let seconds = |cost: &Cost, [worst, best]: [f64; 2], [fewest, most]: [f64; 2]| {
            let computing = limits.least_time(cost).as_secs_f64();
            [(computing / best).max(fewest / disk), computing / worst + most / disk]
        };
        let uncached = (self.expert_bytes - self.cache_bytes) as f64 / self.expert_bytes.max(1) as f64;
        let disk_bytes_per_token = [uncached.powf(SKEW), uncached].map(|missed| missed * work.routed_bytes as f64);
        let [shortest, longest] = seconds(&work.token, DECODE_SHARES, disk_bytes_per_token);
        Speed {
            tokens_per_second: [longest.recip(), shortest.recip()],
            disk_bytes_per_token,
            prompt_tokens: work.prompt_tokens,
            prompt_seconds: seconds(&work.prompt, PREFILL_SHARES, [work.prompt_reads; 2]),
            threads: limits.threads,
            memory_bytes_per_second: limits.memory_bytes_per_second,
            disk_bytes_per_second: Some(disk).filter(|rate| rate.is_finite()),
        }
    }
}
