//! A model's settings by their two names. What is read is also kept, as GGUF's metadata.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use rufous_checkpoint::{Checkpoint, Container, Error};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::Result;
use super::neutral::neutral_values;
use crate::family::{Family, Names, spellings};

// Several times the largest published values. They keep a damaged file from asking for absurd allocations.
const MAX_LAYERS: usize = 1 << 9;
pub const MAX_HEADS: usize = 1 << 9;
pub const MAX_WIDTH: usize = 1 << 20;
pub const MAX_VOCABULARY: usize = 1 << 22;
pub const MAX_CONTEXT: usize = 1 << 26;

pub struct Settings {
    values: rufous_checkpoint::Settings,
    container: Container,
    /// GGUF's name for the family.
    architecture: &'static str,
    pub layers: usize,
    /// With the layers that follow, which only draft tokens.
    pub stored_layers: usize,
    /// The layer that is being described.
    pub layer: Option<usize>,
    read: HashSet<String>,
    metadata: Map<String, Value>,
    /// The counts of the metadata, for each layer.
    counts: BTreeMap<String, Vec<usize>>,
    /// A setting whose value GGUF has no way to tell.
    unconvertible: Option<String>,
}

impl Settings {
    pub(super) fn new(checkpoint: &Checkpoint, family: &Family) -> Result<Self> {
        let usual = json!({ "max_position_embeddings": 2048, "rms_norm_eps": 1e-6 });
        let mut values = checkpoint.config.settings.clone();
        for defaults in [(family.defaults)(), usual] {
            if let Value::Object(defaults) = defaults {
                values = values.or(&rufous_checkpoint::Settings::new(&checkpoint.path, defaults));
            }
        }
        let mut settings = Self {
            values,
            container: checkpoint.container,
            architecture: family.names[0],
            layers: 1,
            stored_layers: 1,
            layer: None,
            read: HashSet::new(),
            metadata: Map::new(),
            counts: BTreeMap::new(),
            unconvertible: None,
        };
        settings.read_layer_counts()?;
        settings.only_among(["", "hidden_act"], &["silu", "swish"])?;
        if settings.values.get("use_sliding_window")? == Some(false) {
            settings.replace("sliding_window", Value::Null);
        }
        Ok(settings)
    }

    fn read_layer_counts(&mut self) -> Result<()> {
        const LAYERS: Names = ["block_count", "num_hidden_layers"];
        let count = self.count(LAYERS, MAX_LAYERS)?;
        let key = self.key(["nextn_predict_layers", "num_nextn_predict_layers"]);
        let drafting = self.values.get(key)?.unwrap_or(0);
        (self.layers, self.stored_layers) = match self.container {
            Container::Gguf if drafting < count => (count - drafting, count),
            Container::Gguf => return Err(self.values.invalid(key, "it leaves no other layers")),
            Container::Safetensors => (count, count.saturating_add(drafting)),
        };
        Ok(())
    }

    /// The spelling that the file uses.
    fn key<'n>(&self, names: Names<'n>) -> &'n str {
        let mut keys = spellings(names, self.container);
        keys.clone().find(|key| self.values.value(key).is_some()).or(keys.next()).unwrap_or_default()
    }

    pub fn has(&self, names: Names) -> bool {
        self.values.value(self.key(names)).is_some()
    }

    /// Gives a setting another value than the file does.
    pub fn replace(&mut self, key: &str, value: impl Into<Value>) {
        self.values.set(key, value);
    }

    /// Adds a key to the metadata that no setting of transformers' stands for as it is.
    pub fn note(&mut self, gguf: &str, value: impl Serialize) {
        if let Some(key) = gguf.split('|').next().filter(|key| !key.is_empty()) {
            self.metadata.insert(key.to_owned(), json!(value));
        }
    }

    pub fn get<T: DeserializeOwned + Serialize>(&mut self, names: Names) -> Result<Option<T>> {
        self.read.extend(spellings(names, self.container).map(str::to_owned));
        let value = self.values.get(self.key(names))?;
        if let Some(value) = &value {
            self.note(names[0], value);
        }
        Ok(value)
    }

    /// A number from 1 to `most`. The file may give one for each layer.
    pub fn count(&mut self, names: Names, most: usize) -> Result<usize> {
        self.read.extend(spellings(names, self.container).map(str::to_owned));
        let (key, layer) = (self.key(names), self.layer.unwrap_or(0).min(self.layers - 1));
        let count = match self.values.value(key) {
            Some(Value::Array(_)) if self.layer.is_some() => {
                self.for_each_layer(names, self.values.require(key)?)?[layer]
            }
            _ => self.values.require(key)?,
        };
        if !(1..=most).contains(&count) {
            return Err(self.invalid(names, format!("{count} is not from 1 to {most}")));
        }
        if let Some(key) = spellings(names, Container::Gguf).next().filter(|key| !key.is_empty()) {
            self.counts.entry(key.to_owned()).or_insert_with(|| vec![count; self.layers])[layer] = count;
        }
        Ok(count)
    }

    pub fn count_or(&mut self, names: Names, most: usize, default: usize) -> Result<usize> {
        if !self.has(names) {
            self.replace(self.key(names), default);
        }
        self.count(names, most)
    }

    /// Fails unless `size`, which comes from the setting, is one that the kernels take.
    pub fn require_multiple(&self, names: Names, size: usize, step: usize, most: usize) -> Result<usize> {
        if size > 0 && size.is_multiple_of(step) && size <= most {
            return Ok(size);
        }
        let feature = format!("size of {size}, from {}: it must be a multiple of {step} up to {most}", self.key(names));
        Err(Error::unsupported(self.values.path(), feature))
    }

    /// A [`Settings::count`] that is a multiple of `step`.
    pub fn multiple(&mut self, names: Names, step: usize, most: usize) -> Result<usize> {
        let size = self.count(names, MAX_WIDTH)?;
        self.require_multiple(names, size, step, most)
    }

    pub fn optional_positive(&mut self, names: Names) -> Result<Option<f64>> {
        match self.get::<f64>(names)? {
            Some(value) if value <= 0.0 || !(value as f32).is_normal() => {
                Err(self.invalid(names, format!("{value} is not a usable number above zero")))
            }
            value => Ok(value),
        }
    }

    pub fn positive(&mut self, names: Names) -> Result<f64> {
        self.optional_positive(names)?.ok_or_else(|| self.values.missing(self.key(names)))
    }

    /// Whether each layer is of the first of two `kinds`. GGUF lists that, and transformers the kinds.
    pub fn layer_kinds(&mut self, names: Names, kinds: [&str; 2]) -> Result<Option<Vec<bool>>> {
        let flags: Option<Vec<bool>> = match self.get::<Vec<String>>(["", names[1]])? {
            Some(listed) if listed.iter().any(|kind| !kinds.contains(&kind.as_str())) => {
                return Err(self.unsupported(names));
            }
            Some(listed) => Some(listed.iter().map(|kind| kind == kinds[0]).collect()),
            None => self.get([names[0], ""])?,
        };
        let flags = flags.map(|flags| self.for_each_layer(names, flags)).transpose()?;
        if let Some(flags) = &flags {
            self.note(names[0], flags);
        }
        Ok(flags)
    }

    fn for_each_layer<T>(&self, names: Names, mut values: Vec<T>) -> Result<Vec<T>> {
        if !(self.layers..=self.stored_layers).contains(&values.len()) {
            return Err(self.invalid(names, format!("{} values for {} layers", values.len(), self.layers)));
        }
        values.truncate(self.layers);
        Ok(values)
    }

    /// A setting of transformers', which is `usual` in every GGUF of the family and where a config leaves it out.
    pub fn implied<T: DeserializeOwned + Serialize + PartialEq>(&mut self, key: &str, usual: T) -> Result<T> {
        let value = self.get(["", key])?.filter(|value| *value != usual);
        if value.is_some() {
            self.mark_unconvertible(key);
        }
        Ok(value.unwrap_or(usual))
    }

    pub fn mark_unconvertible(&mut self, key: &str) {
        self.unconvertible = Some(key.to_owned());
    }

    /// Refuses a setting unless it is absent or has the one value that is implemented, which the metadata then has.
    pub fn only<T: DeserializeOwned + Serialize + PartialEq>(&mut self, names: Names, allowed: T) -> Result<()> {
        if self.get::<T>(names)?.is_some_and(|value| value != allowed) {
            return Err(self.unsupported(names));
        }
        self.note(names[0], allowed);
        Ok(())
    }

    pub fn only_among(&mut self, names: Names, allowed: &[&str]) -> Result<()> {
        match self.get::<String>(names)? {
            Some(value) if !allowed.contains(&value.as_str()) => Err(self.unsupported(names)),
            _ => Ok(()),
        }
    }

    pub fn unsupported(&self, names: Names) -> Error {
        self.values.unsupported(self.key(names))
    }

    pub fn invalid(&self, names: Names, reason: impl Display) -> Error {
        self.values.invalid(self.key(names), reason)
    }

    pub(super) fn refuse_unread(&self) -> Result<()> {
        let unread = |key: &str| self.values.value(key).filter(|_| !self.read.contains(key));
        for (key, neutral) in neutral_values(self.container).as_object().into_iter().flatten() {
            let is_neutral =
                |value: &Value| value == neutral || value.is_number() && value.as_f64() == neutral.as_f64();
            if unread(key).is_some_and(|value| !is_neutral(value)) {
                return Err(self.values.unsupported(key));
            }
        }
        match unread("layer_types").and_then(Value::as_array) {
            Some(kinds) if kinds.iter().any(|kind| kind != "full_attention") => {
                Err(self.values.unsupported("layer_types"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_unconvertible(&self) -> Result<()> {
        self.unconvertible.as_ref().map_or(Ok(()), |key| Err(self.values.invalid(key, "a GGUF cannot hold its value")))
    }

    pub(super) fn into_metadata(self) -> Map<String, Value> {
        let counts = self.counts.into_iter().map(|(key, counts)| {
            (key, if counts.iter().all(|&count| count == counts[0]) { json!(counts[0]) } else { json!(counts) })
        });
        let own =
            self.metadata.into_iter().chain(counts).map(|(key, value)| (format!("{}.{key}", self.architecture), value));
        [("general.architecture".to_owned(), json!(self.architecture))].into_iter().chain(own).collect()
    }
}
