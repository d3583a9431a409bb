//! Split models, whose shards are named `NAME-00001-of-00003.gguf`.

use std::path::{Path, PathBuf};

use super::header::Header;
use crate::{Error, file};

/// The header that holds the model's settings, and every file of the model that `path` belongs to.
pub(super) fn first_header_and_shards(path: &Path) -> Result<(Header, Vec<PathBuf>), Error> {
    let header = Header::read(path)?;
    let count = header.settings.get::<u16>("split.count")?.map_or(1, usize::from);
    if count <= 1 {
        return Ok((header, vec![path.to_owned()]));
    }
    let shards = shard_paths(path);
    if shards.len() != count {
        let reason = format!("one of {count} shards, which must be named like NAME-00001-of-{count:05}.gguf");
        return Err(Error::invalid(path, reason));
    }
    file::require_shards(&shards)?;
    let first = if shards[0] == path { header } else { Header::read(&shards[0])? };
    Ok((check_place(first, 0, count)?, shards))
}

pub(super) fn shard_paths(path: &Path) -> Vec<PathBuf> {
    shard_names(&file::name(path)).iter().map(|name| path.with_file_name(name)).collect()
}

pub(super) fn check_place(header: Header, number: usize, count: usize) -> Result<Header, Error> {
    if (header.settings.get("split.no")?, header.settings.get("split.count")?) == (Some(number), Some(count)) {
        return Ok(header);
    }
    let reason = format!("named as shard {} of {count}, but its header says otherwise", number + 1);
    Err(Error::invalid(header.settings.path(), reason))
}

pub(super) fn check_tensor_count(first: &Header, found: usize) -> Result<(), Error> {
    match first.settings.get::<usize>("split.tensors.count")? {
        Some(expected) if expected != found => {
            let reason = format!("the shards hold {found} tensors instead of {expected}; are they from one model?");
            Err(Error::invalid(first.settings.path(), reason))
        }
        _ => Ok(()),
    }
}

/// The name without its extension and shard numbers.
pub(crate) fn model_name(name: &str) -> &str {
    parse(name).map_or_else(|| name.rsplit_once('.').map_or(name, |(stem, _)| stem), |(model, ..)| model)
}

/// The names of all shards, given any one. A name without shard numbers is a whole model.
pub(crate) fn shard_names(name: &str) -> Vec<String> {
    match parse(name) {
        Some((model, count, ending)) => (1..=count).map(|number| format!("{model}-{number:05}-of-{ending}")).collect(),
        None => vec![name.to_owned()],
    }
}

/// The model's name, its number of shards, and what follows `-of-`.
fn parse(name: &str) -> Option<(&str, u16, &str)> {
    let five_digits = |text: &str| text.parse::<u16>().ok().filter(|number| format!("{number:05}") == text);
    let (rest, ending) = name.rsplit_once("-of-")?;
    let (model, number) = rest.rsplit_once('-')?;
    let count = five_digits(ending.to_ascii_lowercase().strip_suffix(".gguf")?)?;
    (1..=count).contains(&five_digits(number)?).then_some((model, count, ending))
}
