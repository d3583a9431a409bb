//! What colibri's converter leaves out of GLM-5.2: the indexer's weights and the chat template.
//!
//! They are cut from the original repository and kept among the Hub's assets, since a model's folder is never written.
//! A model is known there by its final norm, which no converter quantises and any training changes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use rufous_kernels::{Encoding, Lines, StoredRows};
use tempfile::NamedTempFile;

use super::Progress;
use super::cache::create_parent;
use super::download::Download;
use super::environment::Environment;
use super::name::ModelName;
use super::transfer::hexadecimal;
use crate::error::At;
use crate::safetensors::{self, INDEX, TEMPLATE, TOKENIZER_CONFIG, header};
use crate::tensor::Index;
use crate::{Checkpoint, Error, Tensor, file};

/// What colibri's containers are made from. Their configs do not name it.
pub(super) const ORIGINAL: &str = "zai-org/GLM-5.2-FP8";
const ARCHITECTURE: &str = "glm_moe_dsa";
const NORM: &str = "model.norm.weight";
const FIRST_INDEXER: &str = "model.layers.0.self_attn.indexer.wk.weight";
const INDEXER_FILE: &str = "indexer.safetensors";

const MAX_NORM_BYTES: u64 = 1 << 20;
const REQUEST_BYTES: usize = 4 << 20;

/// Adds what [`fetch`] has brought for this model.
pub(super) fn apply(environment: &Environment, mut checkpoint: Checkpoint) -> Result<Checkpoint, Error> {
    let Some(folder) = folder(environment, &checkpoint)? else { return Ok(checkpoint) };
    let (template, indexer) = (folder.join(TEMPLATE), folder.join(INDEXER_FILE));
    if checkpoint.text.chat_template.is_none() {
        checkpoint.text.chat_template = file::read_text(&template).ok();
    }
    // A damaged file counts as absent, so that it is fetched again.
    let mut index = Index::default();
    if !checkpoint.has(FIRST_INDEXER) && header::read(&indexer, &mut index).is_ok() {
        for (name, tensor) in index.tensors {
            checkpoint.tensors.entry(name).or_insert(Tensor { file: checkpoint.files.len(), ..tensor });
        }
        checkpoint.files.push(indexer);
    }
    Ok(checkpoint)
}

/// Fetches what the model at `path` lacks, if it is one of colibri's.
pub(super) fn fetch(environment: &Environment, path: &Path, progress: &mut dyn FnMut(Progress)) -> Result<(), Error> {
    let any_file = if path.is_dir() { safetensors::colibri_shards(path)?.pop() } else { Some(path.to_owned()) };
    if !any_file.is_some_and(|shard| safetensors::is_colibri_shard(&file::name(&shard))) {
        return Ok(());
    }
    let checkpoint = apply(environment, Checkpoint::open_files(path)?)?;
    let Some(folder) = folder(environment, &checkpoint)? else { return Ok(()) };

    let name = ModelName::parse(ORIGINAL)?;
    let original = Download::start(environment, &name).map_err(|error| {
        Error::invalid(path, format!("it lacks an indexer or a chat template, and would take them from {error}"))
    })?;
    original.fetch(&[INDEX.to_owned()], &mut |_| ())?;
    let mut places = safetensors::weight_map(&original.snapshot.join(INDEX))?;
    let lacks_indexer = !checkpoint.has(FIRST_INDEXER);
    places.retain(|name, _| name == NORM || lacks_indexer && name.contains(".indexer."));
    let shards = Vec::from_iter(BTreeSet::from_iter(places.values().cloned()));
    let mut tensors = original.safetensors_headers(&shards)?.tensors;
    tensors.retain(|name, _| places.contains_key(name));
    let source = Original { download: &original, shards };

    let norm = tensors.remove(NORM).ok_or_else(|| name.error(format!("it has no tensor {NORM}")))?;
    if Some(file::name(&folder)) != fingerprint(&norm, source.read(&norm)?).at(Path::new(ORIGINAL))? {
        let reason = format!("{} lacks an indexer or a chat template, but was not made from it", path.display());
        return Err(name.error(reason));
    }
    if lacks_indexer {
        if !tensors.contains_key(FIRST_INDEXER) {
            return Err(name.error("it has no indexer"));
        }
        source.copy(&Vec::from_iter(tensors), &folder.join(INDEXER_FILE), progress)?;
    }
    if checkpoint.text.chat_template.is_none() {
        let template = source.template()?.ok_or_else(|| name.error("it has no chat template"))?;
        save(&folder.join(TEMPLATE), |file| file.write_all(template.as_bytes()).at(&folder))?;
    }
    Ok(())
}

pub(super) fn is_needed(checkpoint: &Checkpoint) -> bool {
    let is_whole = checkpoint.has(FIRST_INDEXER) && checkpoint.text.chat_template.is_some();
    let is_colibri = checkpoint.files.first().is_some_and(|first| safetensors::is_colibri_shard(&file::name(first)));
    is_colibri && checkpoint.config.architecture == ARCHITECTURE && !is_whole
}

/// Where the supplement of a model belongs, if it needs one.
fn folder(environment: &Environment, checkpoint: &Checkpoint) -> Result<Option<PathBuf>, Error> {
    let Some(norm) = checkpoint.tensors.get(NORM).filter(|_| is_needed(checkpoint)) else { return Ok(None) };
    let path = &checkpoint.files[norm.file];
    let mut file = File::open(path).at(path)?;
    let name = file.seek(SeekFrom::Start(norm.offset)).and_then(|_| fingerprint(norm, file)).at(path)?;
    Ok(name.map(|name| environment.assets.join("rufous/supplements").join(name)))
}

/// A hash of a norm's values, whichever type of float they have.
fn fingerprint(norm: &Tensor, mut contents: impl Read) -> io::Result<Option<String>> {
    let format = norm.format().and_then(|format| Encoding::Blocks(format).floats());
    let Some(format) = format.filter(|_| (1..=MAX_NORM_BYTES).contains(&norm.bytes())) else { return Ok(None) };
    let mut bytes = vec![0; norm.bytes() as usize];
    contents.read_exact(&mut bytes)?;
    let (encoding, columns) = (Encoding::Blocks(format), bytes.len() / format.block_bytes());
    let values = StoredRows { encoding, columns, first_row: 0, planes: [&bytes, &[], &[]] }.values(Lines::all(1));
    Ok(Some(hexadecimal(digest(&SHA256, &Vec::from_iter(values.into_iter().flat_map(f32::to_le_bytes))))))
}

/// The original repository, and those of its shards whose headers were read.
struct Original<'a> {
    download: &'a Download<'a>,
    shards: Vec<String>,
}

impl Original<'_> {
    fn read(&self, tensor: &Tensor) -> Result<impl BufRead, Error> {
        let transfer = self.download.transfer(&self.shards[tensor.file])?;
        Ok(transfer.ranges(tensor.offset..tensor.offset + tensor.bytes(), REQUEST_BYTES))
    }

    fn template(&self) -> Result<Option<String>, Error> {
        let files = [TEMPLATE, TOKENIZER_CONFIG].into_iter().filter(|file| self.download.has(file));
        self.download.fetch(&Vec::from_iter(files.map(str::to_owned)), &mut |_| ())?;
        Ok(self.download.config()?.text.chat_template)
    }

    /// Writes `tensors` as a safetensors file.
    fn copy(&self, tensors: &[(String, Tensor)], to: &Path, progress: &mut dyn FnMut(Progress)) -> Result<(), Error> {
        let (mut done, total) = (0, tensors.iter().map(|(_, tensor)| tensor.bytes()).sum());
        save(to, |file| {
            file.write_all(&header::encode(tensors)).at(to)?;
            for (_, tensor) in tensors {
                let (mut contents, address) = (self.read(tensor)?, self.download.address(&self.shards[tensor.file]));
                while let bytes @ [_, ..] = contents.fill_buf().at(&address)? {
                    file.write_all(bytes).at(to)?;
                    let count = bytes.len();
                    contents.consume(count);
                    done += count as u64;
                    progress(Progress { file: INDEXER_FILE, done, total });
                }
            }
            Ok(())
        })
    }
}

/// Gives a file its name only once it is whole.
fn save(path: &Path, write: impl FnOnce(&mut NamedTempFile) -> Result<(), Error>) -> Result<(), Error> {
    create_parent(path)?;
    // Unlike a temporary file's, its permissions are those of other downloads.
    let mut file = tempfile::Builder::new().make_in(file::folder_of(path), |path| File::create_new(path)).at(path)?;
    write(&mut file)?;
    file.as_file().sync_all().at(path)?;
    file.persist(path).map(drop).map_err(io::Error::from).at(path)
}
