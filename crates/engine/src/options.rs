//! What a caller can say about how a model runs.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Draft, KvFormat};

/// Where to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// On a GPU that has proved right and faster, and otherwise on the CPU.
    #[default]
    Auto,
    /// On the CPU, where logits never depend on memory, threads, batching or caching.
    Cpu,
    /// On a GPU, or not at all.
    Gpu,
}

/// How to open a model. The defaults suit the machine.
#[derive(Clone, Debug)]
pub struct Options {
    /// The most memory the whole process may hold, in bytes. By default, what is available.
    pub ram: Option<u64>,
    /// Bytes of `ram` that the caller has yet to allocate. What it already holds is counted anyway.
    pub reserved: u64,
    /// The most of a GPU's memory to take, in bytes. By default, what is free.
    pub vram: Option<u64>,
    /// The number of compute threads. By default, one for each performance core.
    pub threads: Option<usize>,
    /// Keeps each of them on a core of its own, among those that the thread which opens the model may use. Linux only.
    pub pin_threads: bool,
    /// The most tokens in one request, prompt and answer together. By default, the most that fit.
    pub context: Option<usize>,
    /// How attention keys and values are stored.
    pub kv_format: KvFormat,
    /// Where to compute.
    pub device: Device,
    /// Speculative decoding, which never changes an answer.
    pub draft: Draft,
    /// Jinja source to use instead of the model's own chat template.
    pub chat_template: Option<String>,
    /// A folder on another drive with a copy of the model's files, which shares the reads. Each file is compared with
    /// its original first, and a mirror that differs or fails is dropped with a warning.
    pub mirror: Option<PathBuf>,
    /// Where Rufous keeps its own caches; `None` stores nothing. By default, [`default_home`].
    pub home: Option<PathBuf>,
    /// The most bytes of computed prompts to keep in `home`, for all models together; 0 keeps none. By default, 10 GiB.
    pub prefix_cache: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            ram: None,
            reserved: 0,
            vram: None,
            threads: None,
            pin_threads: false,
            context: None,
            kv_format: KvFormat::default(),
            device: Device::default(),
            draft: Draft::default(),
            chat_template: None,
            mirror: None,
            home: default_home(),
            prefix_cache: None,
        }
    }
}

/// `RUFOUS_HOME`, or else `rufous` in the platform's cache folder.
pub fn default_home() -> Option<PathBuf> {
    match env::var_os("RUFOUS_HOME") {
        // No shell has expanded the `~` in a value from a Dockerfile or a service definition.
        Some(home) if !home.is_empty() => match Path::new(&home).strip_prefix("~") {
            Ok(rest) => Some(dirs::home_dir()?.join(rest)),
            Err(_) => Some(home.into()),
        },
        _ => Some(dirs::cache_dir()?.join("rufous")),
    }
}
