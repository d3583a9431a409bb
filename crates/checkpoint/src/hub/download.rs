//! Decides which files of a repository make up a model, and fetches those that the cache lacks.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::cache::{Repository, size_of_file};
use super::client::Client;
use super::environment::Environment;
use super::listing::{Listing, RemoteFile};
use super::name::ModelName;
use super::quantisation::Models;
use super::transfer::Transfer;
use super::{Check, Progress};
use crate::gguf::split;
use crate::safetensors::{self, CONFIG, INDEX, OPTIONAL_FILES, TOKENIZER, WEIGHTS};
use crate::{Checkpoint, Error};

/// Brings the latest revision of a model into the cache, and returns the path to open.
pub(super) fn latest(
    environment: &Environment,
    name: &ModelName,
    progress: &mut dyn FnMut(Progress),
) -> Result<PathBuf, Error> {
    if environment.offline {
        return Err(name.error("cannot be downloaded, because HF_HUB_OFFLINE is set"));
    }
    let client = Client::new(environment);
    let listing = Listing::fetch(&client, name.repository).map_err(|failure| name.error(failure.reason))?;
    let repository = Repository::new(&environment.cache, name.repository);
    let snapshot = repository.snapshot(&listing.commit);

    Download { name, check: environment.check, client, listing, repository, snapshot }.run(progress).map_err(|error| {
        match error {
            Error::Io { cause, .. } if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                let cache = environment.cache.display();
                name.error(format!("the disk holding {cache} is full; free some space to resume, or set HF_HUB_CACHE"))
            }
            other => other,
        }
    })
}

struct Download<'a> {
    name: &'a ModelName<'a>,
    check: Check,
    client: Client<'a>,
    listing: Listing,
    repository: Repository,
    snapshot: PathBuf,
}

impl Download<'_> {
    fn run(&self, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, Error> {
        let has_safetensors = self.has(CONFIG) && (self.has(WEIGHTS) || self.has(INDEX));
        let (files, path) = if has_safetensors && self.name.quantisation.is_none() {
            (self.safetensors_files()?, self.snapshot.clone())
        } else {
            let model = self.choose_gguf(has_safetensors)?;
            (split::shard_names(&model), self.snapshot.join(model))
        };
        self.fetch(&files, progress)?;
        // Last, so that an interrupted update leaves the earlier revision in use.
        self.repository.set_latest(&self.listing.commit)?;
        Ok(path)
    }

    fn has(&self, file: &str) -> bool {
        self.listing.files.contains_key(file)
    }

    /// The weights come last, so a snapshot that has them has the rest too.
    fn safetensors_files(&self) -> Result<Vec<String>, Error> {
        // A model that cannot run is refused before gigabytes are spent on it.
        self.fetch(&[CONFIG.to_owned()], &mut |_| ())?;
        Checkpoint::from_config(&self.snapshot).and_then(|checkpoint| (self.check)(&checkpoint)).map_err(|error| {
            match error {
                Error::Unsupported { feature, .. } => self.name.error(format!("unsupported {feature}")),
                other => other,
            }
        })?;
        let weights = if self.has(WEIGHTS) {
            vec![WEIGHTS.to_owned()]
        } else {
            self.fetch(&[INDEX.to_owned()], &mut |_| ())?;
            safetensors::shard_names(&self.snapshot.join(INDEX))?
        };
        let settings = OPTIONAL_FILES.into_iter().filter(|file| self.has(file)).chain([TOKENIZER]);
        Ok(settings.map(str::to_owned).chain(weights).collect())
    }

    fn choose_gguf(&self, has_safetensors: bool) -> Result<String, Error> {
        let models = Models::among(self.listing.files.keys());
        if let Some(model) = models.choose(self.name.quantisation) {
            return Ok(model.to_owned());
        }
        let labels: Vec<_> = models.labelled().map(|(label, _)| label).collect();
        let repository = self.name.repository;
        Err(self.name.error(match labels.as_slice() {
            [] if has_safetensors => "the repository has only safetensors; name it without a quantisation".to_owned(),
            [] => "the repository has no GGUF or safetensors model".to_owned(),
            labels => format!("choose a quantisation, as {repository}:QUANT, from {}", labels.join(", ")),
        }))
    }

    fn fetch(&self, names: &[String], progress: &mut dyn FnMut(Progress)) -> Result<(), Error> {
        let mut missing = Vec::new();
        for name in names {
            let file = self.listing.files.get(name);
            let file = file.ok_or_else(|| self.name.error(format!("the repository lacks {name}")))?;
            if size_of_file(&self.snapshot.join(name)) != Some(file.size) {
                missing.push(file);
            }
        }
        let total = missing.iter().fold(0, |total: u64, file| total.saturating_add(file.size));
        let mut before = 0;
        for file in missing {
            self.transfer(file).run(&mut |done| progress(Progress { file: &file.name, done: before + done, total }))?;
            before += file.size;
        }
        Ok(())
    }

    fn transfer<'a>(&'a self, file: &'a RemoteFile) -> Transfer<'a> {
        let Self { name, client, listing, repository, .. } = self;
        Transfer { name, client, repository, commit: &listing.commit, file }
    }
}
