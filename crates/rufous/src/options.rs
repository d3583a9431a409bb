//! The options that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};
use rufous_api::{Conversation, Device, Draft, Effort, KvFormat, Message, Model, Options, Settings, hub};

use crate::{input, progress};

/// A mistake on the command line that clap cannot see. It exits with status 2, as clap's do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongUsage(pub String);

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct ModelOptions {
    /// A GGUF file, a folder of safetensors, or OWNER/REPO[:QUANT] on Hugging Face
    #[arg(short, long, env = "RUFOUS_MODEL", default_value = hub::DEFAULT_MODEL, value_hint = ValueHint::AnyPath,
          value_parser = trimmed)]
    pub model: String,
    /// The most memory for the whole process, such as 8G or 512M [default: what is available]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    ram: Option<u64>,
    /// The most of a GPU's memory to take [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    vram: Option<u64>,
    /// Compute threads [default: one for each performance core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Keep each compute thread on a core of its own (Linux)
    #[arg(long)]
    pin_threads: bool,
    /// The most tokens in a request, prompt and answer together [default: the most that fit; 512 for perplexity]
    #[arg(long, value_name = "TOKENS")]
    pub context: Option<NonZeroUsize>,
    /// Where to compute
    #[arg(long, default_value = "auto", ignore_case = true,
          value_parser = one_of(&[("auto", Device::Auto), ("cpu", Device::Cpu), ("gpu", Device::Gpu)]))]
    device: Device,
    /// Speculation, which never changes the answer: auto, off, or a drafter named as a model is
    #[arg(long, value_name = "auto|off|MODEL", default_value = "auto", value_parser = parse_draft)]
    pub draft: String,
    /// How attention keys and values are stored
    #[arg(long, value_name = "FORMAT", default_value = "f16", ignore_case = true,
          value_parser = one_of(&[("f16", KvFormat::F16), ("int8", KvFormat::Int8), ("f32", KvFormat::F32)]))]
    kv_format: KvFormat,
    /// The most disk space for prompts that are saved to be reused, or `off` [default: 10G]
    #[arg(long, value_name = "SIZE", env = "RUFOUS_PREFIX_CACHE", value_parser = parse_size_or_off)]
    pub prefix_cache: Option<u64>,
    /// A Jinja chat template to use instead of the model's
    #[arg(long, value_name = "FILE")]
    chat_template: Option<PathBuf>,
    /// A folder on another drive with a copy of the model's files, to share the reads
    #[arg(long, value_name = "DIR")]
    mirror: Option<PathBuf>,
}

impl ModelOptions {
    /// Opens the model, downloading it first if need be.
    pub fn open(&self) -> Result<Model> {
        let (path, options) = self.resolve()?;
        Ok(Model::open(path, options)?)
    }

    /// Where the model is, after downloading it if need be, and how to run it.
    pub fn resolve(&self) -> Result<(PathBuf, Options)> {
        let options = self.options()?;
        Ok((progress::download(|report| hub::resolve(&self.model, report))?, options))
    }

    /// For a `command` that downloads no weights.
    pub fn options_without_drafter(&self, command: &str) -> Result<Options> {
        ensure!(matches!(&*self.draft, "auto" | "off"), "{command} cannot size a drafter; leave out --draft");
        self.options()
    }

    pub fn options(&self) -> Result<Options> {
        Ok(Options {
            ram: self.ram,
            vram: self.vram,
            threads: self.threads.map(usize::from),
            pin_threads: self.pin_threads,
            context: self.context.map(usize::from),
            kv_format: self.kv_format,
            device: self.device,
            draft: match self.draft.as_str() {
                "auto" => Draft::Auto,
                "off" => Draft::Off,
                model => Draft::Model(progress::download(|report| hub::resolve(model, report))?),
            },
            prefix_cache: self.prefix_cache,
            chat_template: self.chat_template.as_deref().map(input::read).transpose()?,
            mirror: self.mirror.clone(),
            ..Options::default()
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Generation", allow_negative_numbers = true)]
pub struct GenerationOptions {
    /// The most tokens in an answer [default: until the model stops]
    #[arg(short = 'n', long, value_name = "TOKENS")]
    max_tokens: Option<usize>,
    /// How long a reasoning model thinks: none, low, medium, high or max [default: the model's]
    #[arg(long, value_name = "EFFORT", alias = "reasoning-effort")]
    pub reasoning: Option<Effort>,
    /// 0 always takes the likeliest token [default: the model's, else 0.7]
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Sample from only the K likeliest tokens; 0 is off
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample from the likeliest tokens that add up to this probability; 1 is off
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Drop tokens less than P times as likely as the best; 0 is off
    #[arg(long, value_name = "P")]
    min_p: Option<f32>,
    /// Makes sampling repeatable [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Scale down the logits of recent tokens; 1 is off
    #[arg(long, value_name = "X", alias = "repeat-penalty")]
    repetition_penalty: Option<f32>,
    /// Subtract this from the logit of each token already in the answer
    #[arg(long, value_name = "X")]
    presence_penalty: Option<f32>,
    /// Subtract this from a token's logit for each use in the answer
    #[arg(long, value_name = "X")]
    frequency_penalty: Option<f32>,
    /// How many of the latest tokens the repetition penalty looks at
    #[arg(long, value_name = "TOKENS")]
    penalty_window: Option<usize>,
    /// End the answer just before this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    stop: Vec<String>,
    /// Carry on past the model's end-of-turn token
    #[arg(long)]
    ignore_eos: bool,
}

impl GenerationOptions {
    pub fn conversation(&self, messages: Vec<Message>) -> Conversation {
        Conversation { effort: self.reasoning, ..messages.into() }
    }

    pub fn settings(&self) -> Result<Settings, WrongUsage> {
        let settings = Settings {
            max_tokens: self.max_tokens,
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            min_p: self.min_p,
            seed: self.seed,
            repetition_penalty: self.repetition_penalty,
            presence_penalty: self.presence_penalty,
            frequency_penalty: self.frequency_penalty,
            penalty_window: self.penalty_window,
            stop: self.stop.clone(),
            ignore_eos: self.ignore_eos,
            ..Settings::default()
        };
        settings.validate().map_err(|error| WrongUsage(error.to_string()))?;
        Ok(settings)
    }
}

/// Parses a library enum, which cannot derive `ValueEnum`.
pub fn one_of<T: Copy + Send + Sync>(choices: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name)).try_map(|given| {
        choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&given))
            .map(|(_, choice)| *choice)
            .ok_or("not one of the choices")
    })
}

/// A variable from a `.env` file or from cmd's `set` may end in white space.
pub fn trimmed(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.trim().into()) }
}

fn parse_draft(text: &str) -> Result<String, &'static str> {
    trimmed(["auto", "off"].into_iter().find(|word| word.eq_ignore_ascii_case(text)).unwrap_or(text))
}

/// Units are powers of 1024, however they are spelled: `8G`, `8GB` and `8gib` are the same.
fn parse_size(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "expected a size such as 8G, 1.5G or 512M";
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return Err(EXPECTED),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| EXPECTED)? * (1u64 << shift) as f64;
    if (1.0..i64::MAX as f64).contains(&bytes) { Ok(bytes as u64) } else { Err(EXPECTED) }
}

fn parse_size_or_off(text: &str) -> Result<u64, &'static str> {
    if matches!(&*text.trim().to_ascii_lowercase(), "off" | "0") {
        Ok(0)
    } else {
        parse_size(text).map_err(|_| "expected a size such as 20G, or off")
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_use_binary_units() {
        for (text, bytes) in [("8G", 8 << 30), ("1.5gb", 3 << 29), ("300 MiB", 300 << 20), ("4096", 4096)] {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "G", "0", "-1G", "1,5G", "8X", "nan", "99999999999T", "8é"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
