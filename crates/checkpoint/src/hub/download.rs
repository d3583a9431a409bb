//! Decides which files of a repository make up a model, and fetches those that the cache lacks.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::Progress;
use super::cache::{Repository, size_of_file};
use super::client::Client;
use super::environment::Environment;
use super::headers::GGUF_REQUEST_BYTES;
use super::listing::Listing;
use super::name::ModelName;
use super::quantisation::Models;
use super::transfer::Transfer;
use crate::gguf::split;
use crate::safetensors::{self, CONFIG, INDEX, OPTIONAL_FILES, TOKENIZERS, WEIGHTS};
use crate::{Checkpoint, Error};

/// Brings the latest revision of a model into the cache, and returns the path to open.
pub(super) fn latest(
    environment: &Environment,
    name: &ModelName,
    progress: &mut dyn FnMut(Progress),
) -> Result<PathBuf, Error> {
    Download::start(environment, name)?.run(progress).map_err(|error| match error {
        Error::Io { cause, .. } if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            let cache = environment.cache.display();
            name.error(format!("the disk holding {cache} is full; free some space to resume, or set HF_HUB_CACHE"))
        }
        other => other,
    })
}

fn total_bytes(transfers: &[Transfer]) -> u64 {
    transfers.iter().fold(0, |total, transfer| total.saturating_add(transfer.file.size))
}

/// The latest revision of a repository, and its place in the cache.
pub(super) struct Download<'a> {
    pub name: &'a ModelName<'a>,
    client: Client<'a>,
    listing: Listing,
    repository: Repository,
    pub snapshot: PathBuf,
}

/// Which of a repository's models a name means.
pub(super) enum Choice {
    Safetensors,
    /// By its first shard.
    Gguf(String),
}

impl<'a> Download<'a> {
    pub fn start(environment: &'a Environment, name: &'a ModelName<'a>) -> Result<Self, Error> {
        if environment.offline {
            return Err(name.error("cannot be downloaded, because HF_HUB_OFFLINE is set"));
        }
        let client = Client::new(environment);
        let listing = Listing::fetch(&client, name.repository).map_err(|failure| name.error(failure.reason))?;
        let repository = Repository::new(&environment.cache, name.repository);
        let snapshot = repository.snapshot(&listing.commit);
        Ok(Self { name, client, listing, repository, snapshot })
    }

    fn run(&self, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, Error> {
        let (files, path) = match self.choose()? {
            Choice::Safetensors => (self.safetensors_files()?, self.snapshot.clone()),
            Choice::Gguf(model) => (self.gguf_files(&model)?, self.snapshot.join(model)),
        };
        self.fetch(&files, progress)?;
        // Last, so that an interrupted update leaves the earlier revision in use.
        self.repository.set_latest(&self.listing.commit)?;
        Ok(path)
    }

    pub fn has(&self, file: &str) -> bool {
        self.listing.files.contains_key(file)
    }

    pub fn choose(&self) -> Result<Choice, Error> {
        let has_weights = self.has(WEIGHTS) || self.has(INDEX) || self.colibri_shards().next().is_some();
        match self.has(CONFIG) && has_weights {
            true if self.name.quantisation.is_none() => Ok(Choice::Safetensors),
            has_safetensors => self.choose_gguf(has_safetensors).map(Choice::Gguf),
        }
    }

    /// The model as its config describes it.
    pub fn config(&self) -> Result<Checkpoint, Error> {
        self.fetch(&[CONFIG.to_owned()], &mut |_| ())?;
        Checkpoint::from_config(&self.snapshot).map_err(|error| self.by_name(error))
    }

    /// Names the model rather than a file in the cache.
    fn by_name(&self, error: Error) -> Error {
        match error {
            Error::Unsupported { feature, .. } => self.name.error(format!("unsupported {feature}")),
            other => other,
        }
    }

    /// Refuses a model that cannot run before gigabytes are spent on it. A drafter can be judged only beside its model.
    fn check(&self, described: &Checkpoint) -> Result<(), Error> {
        match described.config.is_block_drafter() {
            true => Ok(()),
            false => (self.client.environment.check)(described).map_err(|error| self.by_name(error)),
        }
    }

    fn gguf_files(&self, model: &str) -> Result<Vec<String>, Error> {
        let shards = split::shard_names(model);
        // A server that cannot send the headers alone may still send whole files.
        if total_bytes(&self.missing(&shards)?) > GGUF_REQUEST_BYTES as u64
            && let Ok(described) = self.gguf_headers(model)
        {
            self.check(&described)?;
        }
        Ok(shards)
    }

    /// The tokenizer comes last, so a snapshot that has it has the rest too.
    fn safetensors_files(&self) -> Result<Vec<String>, Error> {
        let described = self.config()?;
        self.check(&described)?;
        if described.config.is_block_drafter() {
            return self.weight_files();
        }
        let tokenizer = TOKENIZERS.into_iter().find(|file| self.has(file)).unwrap_or(TOKENIZERS[0]);
        let settings = OPTIONAL_FILES.into_iter().filter(|file| self.has(file)).map(str::to_owned);
        Ok(settings.chain(self.weight_files()?).chain([tokenizer.to_owned()]).collect())
    }

    pub fn weight_files(&self) -> Result<Vec<String>, Error> {
        if self.has(WEIGHTS) {
            return Ok(vec![WEIGHTS.to_owned()]);
        }
        if !self.has(INDEX) {
            return Ok(self.colibri_shards().cloned().collect());
        }
        self.fetch(&[INDEX.to_owned()], &mut |_| ())?;
        safetensors::shard_names(&self.snapshot.join(INDEX))
    }

    fn colibri_shards(&self) -> impl Iterator<Item = &String> {
        self.listing.files.keys().filter(|name| safetensors::is_colibri_shard(name))
    }

    pub fn ggufs(&self) -> Models {
        Models::among(self.listing.files.keys())
    }

    fn choose_gguf(&self, has_safetensors: bool) -> Result<String, Error> {
        let models = self.ggufs();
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

    fn missing(&self, names: &[String]) -> Result<Vec<Transfer<'_>>, Error> {
        let mut missing = names.iter().map(|name| self.transfer(name)).collect::<Result<Vec<_>, _>>()?;
        missing.retain(|Transfer { file, .. }| size_of_file(&self.snapshot.join(&file.name)) != Some(file.size));
        Ok(missing)
    }

    pub fn fetch(&self, names: &[String], progress: &mut dyn FnMut(Progress)) -> Result<(), Error> {
        let missing = self.missing(names)?;
        let (mut before, total) = (0, total_bytes(&missing));
        for transfer in missing {
            transfer.run(&mut |done| progress(Progress { file: &transfer.file.name, done: before + done, total }))?;
            before += transfer.file.size;
        }
        Ok(())
    }

    pub fn transfer(&self, file: &str) -> Result<Transfer<'_>, Error> {
        let Self { name, client, listing, repository, .. } = self;
        let file = listing.files.get(file).ok_or_else(|| name.error(format!("the repository lacks {file}")))?;
        Ok(Transfer { name, client, repository, commit: &listing.commit, file })
    }
}
