//! The checkpoint that is measured, and the sizes of the work that it is given.

use std::sync::Arc;

use anyhow::Result;
use generator::Model;
use rufous_checkpoint::Checkpoint;
use rufous_engine::{Forecast, Options};
use rufous_kernels::{InstructionSet, KvFormat, Tiling};
use rufous_model::Decoder;
use rufous_model::cpu::Settings;

const CONTEXT: usize = 4096;

pub fn full() -> Model {
    "qwen3.6".parse().expect("the generator has this model")
}

/// One layer of each kind, as narrow as their formats allow, with a context that shortens all the work.
pub fn tiny() -> Model {
    let changes = [
        ("num_hidden_layers", 2),
        ("full_attention_interval", 2),
        ("hidden_size", 256),
        ("vocab_size", 512),
        ("max_position_embeddings", 256),
        ("num_attention_heads", 2),
        ("linear_num_key_heads", 1),
        ("linear_num_value_heads", 2),
        ("num_experts", 16),
        ("num_experts_per_tok", 2),
        ("moe_intermediate_size", 256),
        ("shared_expert_intermediate_size", 64),
    ];
    let mut model = full();
    changes.into_iter().for_each(|(key, value)| model.set(key, value));
    model
}

pub struct Subject {
    pub checkpoint: Checkpoint,
    pub decoder: Arc<Decoder>,
    pub settings: Settings,
    /// With the default budget, and `context` tokens.
    pub forecast: Forecast,
    /// In tokens. At full size the last three are 2,048, 128 and 256.
    pub context: usize,
    pub long_prompt: usize,
    pub short_prompt: usize,
    pub answer: usize,
}

impl Subject {
    pub fn open(path: &str) -> Result<Self> {
        let checkpoint = Checkpoint::open(path.as_ref())?;
        let decoder = Arc::new(Decoder::open(&checkpoint)?);
        let (instruction_set, threads) = (InstructionSet::best(), std::thread::available_parallelism()?.get());
        let tiling = Tiling::default_for(instruction_set);
        let context = CONTEXT.min(decoder.context);
        Ok(Self {
            settings: Settings { instruction_set, tiling, threads, read_depth: 8, kv_format: KvFormat::F16 },
            forecast: Forecast::new(&decoder, &Options { context: Some(context), home: None, ..Options::default() })?,
            long_prompt: context / 2,
            short_prompt: context / 32,
            answer: context / 16,
            context,
            checkpoint,
            decoder,
        })
    }

    /// Random tokens. A longer prompt with the same `seed` starts with a shorter one.
    pub fn prompt(&self, seed: usize, length: usize) -> Vec<u32> {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        (0..length).map(|_| random.u32(..self.decoder.vocabulary() as u32)).collect()
    }
}
