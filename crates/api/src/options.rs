use std::env;
use std::path::PathBuf;

use crate::{Device, Draft, KvFormat};

/// How to open a model. The defaults suit the machine.
#[derive(Clone, Debug)]
pub struct Options {
    /// The most memory the whole process may hold, in bytes. By default, what is available.
    pub ram: Option<u64>,
    /// The most of a GPU's memory to take, in bytes. By default, what is free.
    pub vram: Option<u64>,
    pub threads: Option<usize>,
    /// The most tokens in one request, prompt and answer together. By default, the most that fit.
    pub context: Option<usize>,
    pub kv_format: KvFormat,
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
            vram: None,
            threads: None,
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

impl From<Options> for rufous_engine::Options {
    fn from(options: Options) -> Self {
        let Options {
            ram,
            vram,
            threads,
            context,
            kv_format,
            device,
            draft,
            mirror,
            home,
            prefix_cache,
            chat_template: _,
        } = options;
        Self { ram, vram, threads, context, kv_format, device, draft, mirror, home, prefix_cache, reserved: 0 }
    }
}

/// `RUFOUS_HOME`, or else `rufous` in the platform's cache folder.
pub fn default_home() -> Option<PathBuf> {
    match env::var_os("RUFOUS_HOME") {
        Some(home) if !home.is_empty() => Some(home.into()),
        _ => Some(dirs::cache_dir()?.join("rufous")),
    }
}
