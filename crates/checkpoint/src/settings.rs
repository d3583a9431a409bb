//! Typed access to a JSON config or to GGUF metadata, with errors that name the file and the key.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, file};

#[derive(Clone, Debug)]
pub struct Settings {
    path: PathBuf,
    /// Where these keys sit in the file, such as `rope_scaling.`.
    prefix: String,
    values: Map<String, Value>,
}

impl Settings {
    pub fn new(path: &Path, values: Map<String, Value>) -> Self {
        Self { path: path.to_owned(), prefix: String::new(), values }
    }

    pub(crate) fn from_json(path: &Path) -> Result<Self, Error> {
        file::open(path)?;
        let values = serde_json::from_str(&file::read_text(path)?)
            .map_err(|error| Error::invalid(path, format!("invalid JSON: {error}")))?;
        Ok(Self::new(path, values))
    }

    /// An absent file has no settings.
    pub(crate) fn from_optional_json(path: &Path) -> Result<Self, Error> {
        if path.exists() { Self::from_json(path) } else { Ok(Self::new(path, Map::new())) }
    }

    /// The settings under `name`: a nested object in JSON, keys that begin `name.` in GGUF.
    pub fn section(&self, name: &str) -> Result<Self, Error> {
        let dotted = format!("{name}.");
        let mut values: Map<_, _> = self.get(name)?.unwrap_or_default();
        for (key, value) in &self.values {
            if let Some(key) = key.strip_prefix(&dotted) {
                values.insert(key.to_owned(), value.clone());
            }
        }
        Ok(Self { path: self.path.clone(), prefix: format!("{}{dotted}", self.prefix), values })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Takes from `others` the keys that are absent here.
    #[must_use]
    pub fn or(self, others: &Self) -> Self {
        Self { values: others.values.clone().into_iter().chain(self.values).collect(), ..self }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.values.insert(key.to_owned(), value.into());
    }

    /// A key may be a dotted path into nested objects. A null counts as absent.
    pub fn value(&self, key: &str) -> Option<&Value> {
        let nested = || {
            let (outer, inner) = key.split_once('.')?;
            inner.split('.').try_fold(self.values.get(outer)?, |value, name| value.get(name))
        };
        self.values.get(key).or_else(nested).filter(|value| !value.is_null())
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        self.value(key).map(|value| T::deserialize(value).map_err(|error| self.invalid(key, error))).transpose()
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T, Error> {
        self.get(key)?.ok_or_else(|| self.missing(key))
    }

    /// A setting written as one value or as a list. Absent, it is an empty list.
    pub fn one_or_many<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>, Error> {
        match self.value(key) {
            Some(Value::Array(_)) => self.require(key),
            _ => Ok(self.get(key)?.into_iter().collect()),
        }
    }

    /// Refuses a setting unless it is absent or has the one value that is implemented.
    pub fn allow_only<T: DeserializeOwned + PartialEq>(&self, key: &str, allowed: T) -> Result<(), Error> {
        if self.get::<T>(key)?.is_some_and(|value| value != allowed) { Err(self.unsupported(key)) } else { Ok(()) }
    }

    pub fn unsupported(&self, key: &str) -> Error {
        let value = self.value(key).unwrap_or(&Value::Null);
        Error::unsupported(&self.path, format!("setting {}{key} = {}", self.prefix, shortened(value)))
    }

    pub fn invalid(&self, key: &str, reason: impl Display) -> Error {
        Error::invalid(&self.path, format!("bad setting {}{key}: {}", self.prefix, shortened(reason)))
    }

    pub fn missing(&self, key: &str) -> Error {
        Error::invalid(&self.path, format!("the setting {}{key} is missing", self.prefix))
    }
}

/// Keeps text from a file short enough for a one-line message.
pub fn shortened(text: impl Display) -> String {
    const MAX_CHARACTERS: usize = 100;
    let text = text.to_string().replace(char::is_control, " ");
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
