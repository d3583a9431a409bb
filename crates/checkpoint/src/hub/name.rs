use crate::{Error, file};

/// `OWNER/REPO[:QUANT]`.
pub(super) struct ModelName<'a> {
    pub text: &'a str,
    pub owner: &'a str,
    /// `OWNER/REPO`.
    pub repository: &'a str,
    pub quantisation: Option<&'a str>,
}

impl<'a> ModelName<'a> {
    /// Text that cannot name a repository was meant as a path, so that is what the error says.
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let (repository, quantisation) = text.split_once(':').map_or((text, None), |(name, tag)| (name, Some(tag)));
        let names_a_file = ["gguf", "safetensors"].iter().any(|kind| file::has_extension(text.as_ref(), kind));
        match repository.split_once('/') {
            Some((owner, name)) if is_valid(owner) && is_valid(name) && (quantisation.is_some() || !names_a_file) => {
                Ok(Self { text, owner, repository, quantisation })
            }
            _ => Err(Error::Missing { path: text.into() }),
        }
    }

    pub fn error(&self, reason: impl Into<String>) -> Error {
        Error::Download { model: self.text.to_owned(), reason: reason.into() }
    }
}

/// The Hub's rule for each half of a repository's name.
fn is_valid(part: &str) -> bool {
    !part.is_empty()
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && part.trim_matches(['-', '.']) == part
        && !part.contains("--")
        && !part.contains("..")
}
