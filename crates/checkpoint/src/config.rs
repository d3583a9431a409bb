//! A model's architecture, the same whichever container it came from.

use std::path::Path;

use crate::Error;
use crate::settings::{Settings, shortened};

// Several times the largest published values. They keep a damaged file from asking for absurd allocations.
const MAX_LAYERS: usize = 1 << 10;
const MAX_HEADS: usize = 1 << 10;
const MAX_HEAD_SIZE: usize = 1 << 12;
const MAX_WIDTH: usize = 1 << 20;
const MAX_EXPERTS: usize = 1 << 14;
const MAX_VOCABULARY: usize = 1 << 22;
const MAX_CONTEXT: usize = 1 << 26;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub family: Family,
    pub layers: usize,
    pub hidden: usize,
    /// Rows of the embedding, which may be padded beyond the tokenizer's last token.
    pub vocabulary: usize,
    /// The longest sequence the model was made for.
    pub context: usize,
    pub heads: usize,
    /// One count for each layer; each divides `heads`.
    pub kv_heads: Vec<usize>,
    pub head_size: usize,
    /// Of one expert, when there are experts.
    pub ffn_width: usize,
    pub experts: Option<Experts>,
    pub norm_epsilon: f32,
    pub rope: Rope,
    /// Whether the embedding is also the output head.
    pub tied_head: bool,
    pub embedding_scale: f32,
    /// Multiplies each block's output before it joins the residual.
    pub residual_scale: f32,
    /// Multiplies attention scores; `1/sqrt(head_size)` unless the model says otherwise.
    pub attention_scale: f32,
    pub logit_divisor: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Llama,
    GraniteMoe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Experts {
    pub count: usize,
    pub per_token: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rope {
    pub base: f64,
    pub scaling: RopeScaling,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RopeScaling {
    None,
    Linear {
        factor: f64,
    },
    /// Only from safetensors: GGUF stores the resulting divisors in the tensor `rope_freqs.weight`.
    Llama3 {
        factor: f64,
        low_frequency_factor: f64,
        high_frequency_factor: f64,
        original_context: f64,
    },
}

impl Family {
    /// Reads transformers' `model_type` or GGUF's `general.architecture`.
    pub(crate) fn read(settings: &Settings, key: &str) -> Result<Self, Error> {
        match settings.require::<String>(key)?.as_str() {
            "llama" => Ok(Self::Llama),
            "granitemoe" => Ok(Self::GraniteMoe),
            name => {
                let feature = format!("architecture {:?} (supported: granitemoe, llama)", shortened(name));
                Err(Error::unsupported(settings.path(), feature))
            }
        }
    }
}

/// Checked before the rest, because per-layer settings are allocated by it.
pub(crate) fn read_layer_count(settings: &Settings, key: &str) -> Result<usize, Error> {
    let layers = settings.require(key)?;
    check_count("the layer count", layers, MAX_LAYERS).map_err(|reason| settings.invalid(key, reason))?;
    Ok(layers)
}

pub(crate) fn default_attention_scale(head_size: usize) -> f32 {
    (head_size as f64).sqrt().recip() as f32
}

impl Config {
    pub(crate) fn validated(self, path: &Path) -> Result<Self, Error> {
        self.check_dimensions()
            .and_then(|()| self.check_factors())
            .map_err(|reason| Error::invalid(path, format!("bad config: {reason}")))?;
        Ok(self)
    }

    fn check_dimensions(&self) -> Result<(), String> {
        check_count("the hidden size", self.hidden, MAX_WIDTH)?;
        check_count("the vocabulary size", self.vocabulary, MAX_VOCABULARY)?;
        check_count("the context length", self.context, MAX_CONTEXT)?;
        check_count("the head count", self.heads, MAX_HEADS)?;
        check_count("the head size", self.head_size, MAX_HEAD_SIZE)?;
        check_count("the feed-forward width", self.ffn_width, MAX_WIDTH)?;
        if !self.head_size.is_multiple_of(2) {
            return Err(format!("the head size is {}, but RoPE needs an even one", self.head_size));
        }
        if let Some(kv_heads) = self.kv_heads.iter().find(|&&kv_heads| !self.heads.is_multiple_of(kv_heads)) {
            return Err(format!("{} heads cannot be shared among {kv_heads} KV heads", self.heads));
        }
        if let Some(Experts { count, per_token }) = self.experts {
            check_count("the expert count", count, MAX_EXPERTS)?;
            check_count("the number of experts per token", per_token, count)?;
        }
        Ok(())
    }

    fn check_factors(&self) -> Result<(), String> {
        check_positive("the norm epsilon", self.norm_epsilon.into())?;
        check_positive("the embedding scale", self.embedding_scale.into())?;
        check_positive("the residual scale", self.residual_scale.into())?;
        check_positive("the attention scale", self.attention_scale.into())?;
        check_positive("the logit divisor", self.logit_divisor.into())?;
        check_positive("the RoPE base", self.rope.base)?;
        match self.rope.scaling {
            RopeScaling::None => Ok(()),
            RopeScaling::Linear { factor } => check_positive("the RoPE factor", factor),
            RopeScaling::Llama3 {
                factor,
                low_frequency_factor: low,
                high_frequency_factor: high,
                original_context,
            } => {
                check_positive("the RoPE factor", factor)?;
                check_positive("RoPE's original context", original_context)?;
                check_positive("RoPE's low frequency factor", low)?;
                check_positive("RoPE's high frequency factor less the low one", high - low)
            }
        }
    }
}

fn check_count(what: &str, value: usize, max: usize) -> Result<(), String> {
    if (1..=max).contains(&value) { Ok(()) } else { Err(format!("{what} is {value}, but must be from 1 to {max}")) }
}

fn check_positive(what: &str, value: f64) -> Result<(), String> {
    if value > 0.0 && value.is_finite() { Ok(()) } else { Err(format!("{what} is {value}, but must be above zero")) }
}
