//! The Hugging Face cache.
//!
//! ```text
//! models--OWNER--REPO/blobs/HASH              the contents of a file
//!                    /snapshots/COMMIT/NAME   a link to a blob
//!                    /refs/main               the latest commit downloaded
//! .locks/models--OWNER--REPO/HASH.lock        held while that blob is written
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io, process};

use super::quantisation::Models;
use super::{CachedModel, Check};
use crate::error::{At, Error};
use crate::gguf::split;
use crate::{Checkpoint, file, safetensors};

const PREFIX: &str = "models--";

/// One repository's part of the cache.
pub(super) struct Repository {
    folder: PathBuf,
    locks: PathBuf,
}

impl Repository {
    pub fn new(cache: &Path, name: &str) -> Self {
        let folder = format!("{PREFIX}{}", name.replace('/', "--"));
        Self { locks: cache.join(".locks").join(&folder), folder: cache.join(folder) }
    }

    pub fn blob(&self, hash: &str) -> PathBuf {
        self.folder.join("blobs").join(hash)
    }

    pub fn partial_blob(&self, hash: &str) -> PathBuf {
        self.blob(hash).with_extension("incomplete")
    }

    pub fn lock_file(&self, hash: &str) -> PathBuf {
        self.locks.join(hash).with_extension("lock")
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// Makes a blob appear in a snapshot under `name`.
    pub fn link(&self, commit: &str, name: &str, hash: &str) -> Result<(), Error> {
        #[cfg(unix)]
        use std::os::unix::fs::symlink;
        #[cfg(windows)]
        use std::os::windows::fs::symlink_file as symlink;

        let (link, blob) = (self.snapshot(commit).join(name), self.blob(hash));
        create_parent(&link)?;
        if link.symlink_metadata().is_ok() {
            fs::remove_file(&link).at(&link)?;
        }
        // Relative, so that the cache can be moved or mounted elsewhere.
        let target: PathBuf = name.split('/').map(|_| "..").chain(["..", "blobs", hash]).collect();
        // Windows reserves symbolic links for developers, and exFAT has no links at all.
        symlink(target, &link).or_else(|_| fs::hard_link(&blob, &link)).or_else(|_| fs::rename(&blob, &link)).at(&link)
    }

    pub fn set_latest(&self, commit: &str) -> Result<(), Error> {
        if self.latest().as_deref() == Some(commit) {
            return Ok(());
        }
        let (main, draft) = (self.folder.join("refs/main"), self.folder.join(format!("main.{}.tmp", process::id())));
        create_parent(&main)?;
        fs::write(&draft, commit).and_then(|()| fs::rename(&draft, &main)).at(&main)
    }

    /// The path of a model whose files are all present.
    pub fn find(&self, quantisation: Option<&str>) -> Option<PathBuf> {
        self.snapshots().into_iter().find_map(|snapshot| {
            if quantisation.is_none() && complete_safetensors(&snapshot).is_some() {
                return Some(snapshot);
            }
            complete_ggufs(&snapshot).choose(quantisation).map(|model| snapshot.join(model))
        })
    }

    fn latest(&self) -> Option<String> {
        read_ref(&self.folder.join("refs/main"))
    }

    /// The latest first. Older ones count because fetching one quantisation must not hide another, fetched earlier.
    fn snapshots(&self) -> Vec<PathBuf> {
        let (refs, latest) = (self.folder.join("refs"), self.latest());
        let branches: Vec<_> = files_below(&refs).iter().filter_map(|name| read_ref(&refs.join(name))).collect();
        let is_latest = |snapshot: &Path| Some(file::name(snapshot)) == latest;

        let mut snapshots = children(&self.folder.join("snapshots"));
        snapshots.retain(|snapshot| is_latest(snapshot) || !branches.contains(&file::name(snapshot)));
        snapshots.sort_by_cached_key(|snapshot| {
            Reverse((is_latest(snapshot), snapshot.metadata().and_then(|metadata| metadata.modified()).ok()))
        });
        snapshots
    }
}

pub(super) fn list(cache: &Path, check: Check) -> Result<Vec<CachedModel>, Error> {
    let folders = match fs::read_dir(cache) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        folders => folders.at(cache)?,
    };
    let mut models = BTreeMap::new();
    let mut add = |name: String, path: PathBuf, snapshot: &Path, files: Vec<String>| {
        let bytes = files.iter().filter_map(|name| size_of_file(&snapshot.join(name))).sum();
        models.entry(name.clone()).or_insert(CachedModel { name, bytes, path });
    };
    for folder in folders {
        let folder = file::name(&folder.at(cache)?.path());
        let Some(name) = folder.strip_prefix(PREFIX).map(|name| name.replace("--", "/")) else { continue };
        for snapshot in Repository::new(cache, &name).snapshots() {
            if let Some(weights) = complete_safetensors(&snapshot)
                && Checkpoint::from_config(&snapshot).is_ok_and(|checkpoint| check(&checkpoint).is_ok())
            {
                add(name.clone(), snapshot.clone(), &snapshot, weights);
            }
            for (label, model) in complete_ggufs(&snapshot).labelled() {
                add(format!("{name}:{label}"), snapshot.join(model), &snapshot, split::shard_names(model));
            }
        }
    }
    Ok(models.into_values().collect())
}

/// The names of the weight files, if the snapshot has them all, with a config and any tokenizer that it needs.
fn complete_safetensors(snapshot: &Path) -> Option<Vec<String>> {
    let present = |name: &str| snapshot.join(name).is_file();
    let is_drafter = || Checkpoint::from_config(snapshot).is_ok_and(|found| found.config.is_block_drafter());
    if !present(safetensors::CONFIG) || !(safetensors::TOKENIZERS.into_iter().any(present) || is_drafter()) {
        return None;
    }
    if present(safetensors::WEIGHTS) {
        return Some(vec![safetensors::WEIGHTS.to_owned()]);
    }
    let shards = match present(safetensors::INDEX) {
        true => safetensors::shard_names(&snapshot.join(safetensors::INDEX)).ok()?,
        false => files_below(snapshot).into_iter().filter(|name| safetensors::is_colibri_shard(name)).collect(),
    };
    (!shards.is_empty() && shards.iter().all(|name| present(name))).then_some(shards)
}

fn complete_ggufs(snapshot: &Path) -> Models {
    let mut models = Models::among(&files_below(snapshot));
    models.retain(|model| split::shard_names(model).iter().all(|name| snapshot.join(name).is_file()));
    models
}

fn read_ref(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// A folder that cannot be read holds nothing usable.
fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Names relative to `folder`, separated by `/` as on the Hub.
fn files_below(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for path in children(folder) {
        let name = file::name(&path);
        if path.is_dir() && !path.is_symlink() {
            names.extend(files_below(&path).iter().map(|inner| format!("{name}/{inner}")));
        } else {
            names.push(name);
        }
    }
    names
}

pub(super) fn size_of_file(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.len())
}

pub(super) fn create_parent(path: &Path) -> Result<(), Error> {
    let folder = file::folder_of(path);
    fs::create_dir_all(folder).at(folder)
}
