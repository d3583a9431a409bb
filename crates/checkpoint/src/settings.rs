//! Typed access to a JSON config or to GGUF metadata, with errors that name the file and the key.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, file};

pub(crate) struct Settings {
    path: PathBuf,
    /// Where these keys sit in the file, such as `rope_scaling.`.
    prefix: String,
    values: Map<String, Value>,
}

impl Settings {
    pub fn new(path: &Path, values: Map<String, Value>) -> Self {
        Self { path: path.to_owned(), prefix: String::new(), values }
    }

    pub fn from_json(path: &Path) -> Result<Self, Error> {
        file::open(path)?;
        let values = serde_json::from_str(&file::read_text(path)?)
            .map_err(|error| Error::invalid(path, format!("invalid JSON: {error}")))?;
        Ok(Self::new(path, values))
    }

    /// An absent file has no settings.
    pub fn from_optional_json(path: &Path) -> Result<Self, Error> {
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

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// A null counts as absent.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.values.get(key).filter(|value| !value.is_null())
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

    /// A setting written once for all layers, or once for each.
    pub fn per_layer(&self, key: &str, layers: usize) -> Result<Option<Vec<usize>>, Error> {
        match self.one_or_many(key)?.as_slice() {
            [] => Ok(None),
            &[value] => Ok(Some(vec![value; layers])),
            values if values.len() == layers => Ok(Some(values.to_vec())),
            values => Err(self.invalid(key, format!("{} values for {layers} layers", values.len()))),
        }
    }

    /// A setting that may be written per layer, but is implemented only when all layers agree.
    pub fn same_for_all_layers(&self, key: &str, layers: usize) -> Result<usize, Error> {
        match self.per_layer(key, layers)?.as_deref() {
            Some([first, rest @ ..]) if rest.iter().all(|value| value == first) => Ok(*first),
            Some(_) => Err(self.unsupported(key)),
            None => Err(self.missing(key)),
        }
    }

    /// Refuses a setting unless it is absent or has the one value that is implemented.
    pub fn allow_only<T: DeserializeOwned + PartialEq>(&self, key: &str, allowed: T) -> Result<(), Error> {
        if self.get::<T>(key)?.is_some_and(|value| value != allowed) { Err(self.unsupported(key)) } else { Ok(()) }
    }

    pub fn forbid(&self, key: &str) -> Result<(), Error> {
        if self.value(key).is_some() { Err(self.unsupported(key)) } else { Ok(()) }
    }

    pub fn unsupported(&self, key: &str) -> Error {
        let value = self.value(key).unwrap_or(&Value::Null);
        Error::unsupported(&self.path, format!("setting {}{key} = {}", self.prefix, shortened(value)))
    }

    pub fn invalid(&self, key: &str, reason: impl Display) -> Error {
        Error::invalid(&self.path, format!("bad setting {}{key}: {}", self.prefix, shortened(reason)))
    }

    fn missing(&self, key: &str) -> Error {
        Error::invalid(&self.path, format!("the setting {}{key} is missing", self.prefix))
    }
}

/// Keeps text from a file short enough for a one-line message.
pub(crate) fn shortened(text: impl Display) -> String {
    const MAX_CHARACTERS: usize = 100;
    let text = text.to_string().replace(char::is_control, " ");
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
