//! Asks the Hub which files a repository has. Whatever will become part of a path is checked here.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::Body;
use ureq::http::Response;

use super::client::{Client, Failure, GATED, header};
use crate::file;
use crate::settings::shortened;

/// A page lists up to a thousand files.
const MAX_PAGES: usize = 100;
const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

/// The files of the main branch at one commit.
pub(super) struct Listing {
    pub commit: String,
    pub files: BTreeMap<String, RemoteFile>,
}

pub(super) struct RemoteFile {
    pub name: String,
    pub size: u64,
    /// In hexadecimal: the SHA-256 of a large file's contents, or else Git's SHA-1.
    pub hash: String,
    pub large: bool,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct TreeEntry {
    r#type: String,
    path: String,
    #[serde(flatten)]
    git: Object,
    lfs: Option<Object>,
}

#[derive(Deserialize)]
struct Object {
    oid: String,
    #[serde(default)]
    size: u64,
}

impl Listing {
    pub fn fetch(client: &Client, repository: &str) -> Result<Self, Failure> {
        let Revision { sha: commit } = json(client.get(&format!("api/models/{repository}/revision/main"), None)?)?;
        check_hash(&commit, SHA1_DIGITS)?;

        let mut files = BTreeMap::new();
        let mut query = "recursive=true&expand=false".to_owned();
        for _ in 0..MAX_PAGES {
            let response = client.get(&format!("api/models/{repository}/tree/{commit}?{query}"), None)?;
            let next = next_query(&response);
            for TreeEntry { r#type, path: name, git, lfs } in json::<Vec<_>>(response)? {
                if r#type == "file" && file::is_contained(&name) {
                    let large = lfs.is_some();
                    let Object { oid: hash, size } = lfs.unwrap_or(git);
                    check_hash(&hash, if large { SHA256_DIGITS } else { SHA1_DIGITS })?;
                    files.insert(name.clone(), RemoteFile { name, size, hash, large });
                }
            }
            match next {
                Some(next) => query = next,
                None => return Ok(Self { commit, files }),
            }
        }
        Err(Failure::permanent("the repository has too many files"))
    }
}

fn json<T: DeserializeOwned>(mut response: Response<Body>) -> Result<T, Failure> {
    let unreadable = |cause| Failure::permanent(format!("the Hub's answer is unreadable ({cause})"));
    let body = response.body_mut().read_to_vec().map_err(|error| unreadable(shortened(error)))?;
    serde_json::from_slice(&body).map_err(|error| unreadable(shortened(error)))
}

/// Only the query of the next page's link is used, because a mirror's links may name the original host.
fn next_query(response: &Response<Body>) -> Option<String> {
    let link = header(response, "link")?.split(',').find(|link| link.contains(r#"rel="next""#))?;
    Some(link.split_once('?')?.1.split_once('>')?.0.to_owned())
}

fn check_hash(hash: &str, digits: usize) -> Result<(), Failure> {
    if hash.len() == digits && hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
        return Ok(());
    }
    // The Hub masks the hashes of files that the caller may not read.
    Err(Failure::permanent(if hash.starts_with('*') { GATED } else { "the Hub's answer has an invalid hash" }))
}
