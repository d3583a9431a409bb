//! The tensor index, and the checks that every container's tensors go through.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rufous_kernels::Format;

use crate::settings::shortened;
use crate::{Error, file};

/// Where a tensor lies and how it is encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// An index into [`Checkpoint::files`](crate::Checkpoint::files).
    pub file: usize,
    /// From the start of the file.
    pub offset: u64,
    pub format: Format,
    /// Row-major: the outermost dimension comes first.
    pub shape: Vec<usize>,
}

impl Tensor {
    pub fn bytes(&self) -> u64 {
        self.checked_bytes().unwrap_or(u64::MAX)
    }

    /// `None` when rows are not whole blocks, or the size overflows.
    fn checked_bytes(&self) -> Option<u64> {
        let (&columns, outer) = self.shape.split_last().unwrap_or((&1, &[]));
        if !columns.is_multiple_of(self.format.block_weights()) {
            return None;
        }
        let blocks = (columns / self.format.block_weights()) as u64;
        let row_bytes = blocks.checked_mul(self.format.block_bytes() as u64)?;
        outer.iter().try_fold(row_bytes, |bytes, &size| bytes.checked_mul(size as u64))
    }
}

/// A tensor as a header describes it, not yet checked.
pub(crate) struct Entry {
    pub name: String,
    pub offset: u64,
    /// The type's name, when it is not one that the kernels have.
    pub format: Result<Format, String>,
    pub shape: Vec<usize>,
    /// The size in bytes, in containers that state it.
    pub stated_bytes: Option<u64>,
}

/// Collects the tensors of a model's files.
#[derive(Default)]
pub(crate) struct Index {
    files: Vec<PathBuf>,
    tensors: BTreeMap<String, Tensor>,
    /// The tensors of each unknown type, kept so that one error can name every type.
    unknown: BTreeMap<String, Vec<String>>,
}

impl Index {
    pub fn add_file(&mut self, path: &Path, size: u64, entries: Vec<Entry>) -> Result<(), Error> {
        let mut needed = 0;
        for Entry { name, offset, format, shape, stated_bytes } in entries {
            let format = match format {
                Ok(format) => format,
                Err(unknown) => {
                    self.unknown.entry(unknown).or_default().push(name);
                    continue;
                }
            };
            let damaged = |reason: &str| Error::invalid(path, format!("tensor {} {reason}", shortened(&name)));
            let tensor = Tensor { file: self.files.len(), offset, format, shape };
            let Some(bytes) = tensor.checked_bytes().filter(|&bytes| stated_bytes.unwrap_or(bytes) == bytes) else {
                return Err(damaged(&format!(
                    "has an impossible size: {format:?} {}",
                    shortened(format!("{:?}", tensor.shape))
                )));
            };
            if self.tensors.contains_key(&name) {
                return Err(damaged("appears twice"));
            }
            needed = needed.max(offset.saturating_add(bytes));
            self.tensors.insert(name, tensor);
        }
        if needed > size {
            return Err(file::truncated(path, size, needed));
        }
        self.files.push(path.to_owned());
        Ok(())
    }

    pub fn finish(self, model: &Path) -> Result<(Vec<PathBuf>, BTreeMap<String, Tensor>), Error> {
        if !self.unknown.is_empty() {
            let describe = |(format, names): (&String, &Vec<String>)| match names.len() - 1 {
                0 => format!("{format} ({})", shortened(&names[0])),
                more => format!("{format} ({} and {more} more)", shortened(&names[0])),
            };
            let unknown: Vec<_> = self.unknown.iter().map(describe).collect();
            return Err(Error::unsupported(model, format!("tensor types: {}", unknown.join(", "))));
        }
        // GGUF has no setting for biases: only the tensors tell.
        if let Some(name) = self.tensors.keys().find(|name| name.ends_with(".bias")) {
            return Err(Error::unsupported(model, format!("bias tensor {}", shortened(name))));
        }
        Ok((self.files, self.tensors))
    }
}
