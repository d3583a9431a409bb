//! Opening a model on the Hub from its config and headers, without its weights.

use std::path::PathBuf;
use std::thread;

use super::download::{Choice, Download};
use crate::safetensors::{self, CONFIG};
use crate::tensor::Index;
use crate::{Checkpoint, Error, gguf};

/// Enough for most headers in one request, and for GGUF's with a vocabulary in a few.
const SAFETENSORS_REQUEST_BYTES: usize = 256 << 10;
pub(super) const GGUF_REQUEST_BYTES: usize = 2 << 20;

/// A large model has hundreds of shards, and each request is mostly waiting.
const REQUESTS_AT_ONCE: usize = 8;

impl Download<'_> {
    pub fn headers(&self) -> Result<Checkpoint, Error> {
        let checkpoint = match self.choose() {
            Ok(Choice::Gguf(model)) => self.gguf_headers(&model)?,
            Ok(Choice::Safetensors) => {
                let described = self.config()?;
                Checkpoint { tensors: self.safetensors_headers(&self.weight_files()?)?.tensors, ..described }
            }
            Err(_) if self.has(CONFIG) && self.name.quantisation.is_none() && self.ggufs().is_empty() => {
                self.config()?
            }
            Err(error) => return Err(error),
        };
        Ok(Checkpoint { path: self.name.text.into(), files: Vec::new(), ..checkpoint })
    }

    /// The tensors of `shards`, whose order [`Tensor::file`](crate::Tensor::file) follows.
    pub fn safetensors_headers(&self, shards: &[String]) -> Result<Index, Error> {
        let read = |shard: &String| {
            let (transfer, path) = (self.transfer(shard)?, self.address(shard));
            let size = transfer.file.size;
            let entries = safetensors::header::parse(&path, transfer.ranges(0..size, SAFETENSORS_REQUEST_BYTES), size)?;
            Ok((path, size, entries))
        };
        let mut index = Index::default();
        for shards in shards.chunks(REQUESTS_AT_ONCE) {
            thread::scope(|scope| {
                let threads = Vec::from_iter(shards.iter().map(|shard| scope.spawn(move || read(shard))));
                threads.into_iter().try_for_each(|thread| {
                    let (path, size, entries) = thread.join().expect("reading a header does not panic")?;
                    index.add_file(&path, size, entries)
                })
            })?;
        }
        Ok(index)
    }

    pub fn gguf_headers(&self, model: &str) -> Result<Checkpoint, Error> {
        let shards = gguf::split::shard_names(model);
        let read = |number: usize| {
            let transfer = self.transfer(&shards[number])?;
            let size = transfer.file.size;
            gguf::Header::parse(&self.address(&shards[number]), transfer.ranges(0..size, GGUF_REQUEST_BYTES), size)
        };
        gguf::from_headers(&self.address(model), read(0)?, shards.len(), read)
    }

    /// What messages call a file of the repository.
    pub fn address(&self, file: &str) -> PathBuf {
        format!("{}/{file}", self.name.repository).into()
    }
}
