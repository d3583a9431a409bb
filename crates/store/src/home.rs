//! The small files that Rufous keeps in its home.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The file for `key` among those of a `kind`.
pub fn path_in_home(home: &Path, kind: &str, key: impl Hash) -> PathBuf {
    home.join(kind).join(format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(key)))
}

/// Writes a file that only its owner can read, and its folder. It holds either what it did before or all of `contents`.
pub fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}
