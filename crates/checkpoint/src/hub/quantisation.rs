//! Picks one GGUF model among the files of a repository.

use crate::gguf::{is_model_name, split};

/// What is taken when no quantisation is named: the usual balance of size and quality, then its neighbours.
const PREFERRED: [&str; 9] = ["Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q5_K_S", "Q6_K", "Q8_0", "BF16", "F16"];

/// The GGUF models among some files, each as the name of its first shard.
pub(super) struct Models(Vec<String>);

impl Models {
    pub fn among<'a>(files: impl IntoIterator<Item = &'a String>) -> Self {
        let mut models: Vec<_> = files
            .into_iter()
            .filter(|file| is_model_name(file.rsplit('/').next().unwrap_or(file)))
            .filter_map(|file| split::shard_names(file).into_iter().next())
            .collect();
        models.sort();
        models.dedup();
        Self(models)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|model| keep(model));
    }

    pub fn choose(&self, quantisation: Option<&str>) -> Option<&str> {
        match (quantisation, self.0.as_slice()) {
            (Some(quantisation), _) => self.named(quantisation),
            (None, [only]) => Some(only),
            (None, _) => PREFERRED.iter().find_map(|quantisation| self.named(quantisation)),
        }
    }

    /// Each model with a short label that chooses it.
    pub fn labelled(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|model| {
            let name = split::model_name(model);
            let last_word = name.rfind(['-', '.', '/']).map_or(0, |at| at + 1);
            // Unsloth's variants differ from the standard ones only by this prefix.
            let label = &name[name[..last_word].strip_suffix("UD-").map_or(last_word, str::len)..];
            (if self.named(label) == Some(model) { label } else { name }, model.as_str())
        })
    }

    /// The shortest name wins, which tells `Q4_K_M` from `UD-Q4_K_M`. A tie is too ambiguous to guess.
    fn named(&self, wanted: &str) -> Option<&str> {
        let wanted =
            if crate::file::has_extension(wanted.as_ref(), "gguf") { split::model_name(wanted) } else { wanted };
        let length = |model: &str| split::model_name(model).len();
        let mut matches: Vec<_> = self.0.iter().filter(|model| has_word(split::model_name(model), wanted)).collect();
        matches.sort_by_key(|model| length(model));
        match matches.as_slice() {
            [first, second, ..] if length(first) == length(second) => None,
            _ => matches.first().map(|model| model.as_str()),
        }
    }
}

/// `F16` is not a word of `BF16`, nor `Q6_K` of `Q6_K_L`.
fn has_word(name: &str, word: &str) -> bool {
    let name = format!("/{}/", name.to_lowercase());
    !word.is_empty()
        && name.match_indices(&word.to_lowercase()).any(|(at, word)| {
            name[..at].ends_with(['-', '.', '/', '_']) && name[at + word.len()..].starts_with(['-', '.', '/'])
        })
}
