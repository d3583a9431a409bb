//! Everything but the tokens that decides the bits of a page.

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rufous_checkpoint::{Checkpoint, Stamp};
use rufous_kernels::InstructionSet;
use rufous_model::Decoder;

use super::record::MAGIC;
use crate::key::Key;
use crate::{Options, Plan};

/// Blocks sampled from the weights, shared between their files.
const SAMPLES: usize = 16;
const SAMPLE_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Identity {
    /// What the user chose: this release, the model's path and how to run it.
    choice: Key,
    /// That, with the weights that are there now.
    pub contents: Key,
}

impl Identity {
    pub fn of(
        checkpoint: &Checkpoint,
        drafter_files: &[PathBuf],
        decoder: &Decoder,
        options: &Options,
        plan: &Plan,
    ) -> io::Result<Self> {
        let paths =
            checkpoint.files.iter().chain(drafter_files).map(fs::canonicalize).collect::<io::Result<Vec<_>>>()?;
        let choice = (
            (MAGIC, env!("RUFOUS_CODE")),
            &paths,
            decoder.draft.is_some(),
            options.kv_format,
            &decoder.ropes,
            &plan.gpu,
            InstructionSet::best().name(),
        );
        let choice = Key::default().then(format!("{choice:?}").as_bytes());

        let samples = SAMPLES.div_ceil(checkpoint.files.len().max(1)) as u64;
        let describe = |path: &Path| Ok((Stamp::at(path)?, sample(path, samples)?));
        let files = paths.iter().map(|path| describe(path)).collect::<io::Result<Vec<_>>>()?;
        let blocks = (&decoder.embedding, &decoder.layers, &decoder.head, &decoder.draft);
        let contents = (files, blocks, &checkpoint.storage, index(checkpoint));
        Ok(Self { choice, contents: choice.then(format!("{contents:?}").as_bytes()) })
    }

    pub fn folder_name(&self) -> String {
        format!("{}-{}", self.choice, self.contents)
    }

    /// Whether a folder was made for the same choice, from other weights.
    pub fn supersedes(&self, folder_name: &str) -> bool {
        folder_name.starts_with(&self.choice.to_string()) && folder_name != self.folder_name()
    }
}

/// A checksum of `count` blocks spread evenly through a file.
fn sample(path: &Path, count: u64) -> io::Result<u32> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let stride = file.metadata()?.len() / count;
    for index in 0..count {
        file.seek(SeekFrom::Start(index * stride + stride / 2))?;
        (&file).take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(crc32fast::hash(&bytes))
}

/// A checksum of where each tensor is, and its form.
fn index(checkpoint: &Checkpoint) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    for (name, tensor) in &checkpoint.tensors {
        (name, tensor.file, tensor.offset, tensor.format(), tensor.bytes(), &tensor.shape).hash(&mut hasher);
    }
    hasher.finish()
}
